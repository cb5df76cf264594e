"""`[input]`: how to read messages and files."""

from monitor.config.files import FileSettings


class InputSettings(FileSettings):
    time_field: str = "time"
    stream_field: str = "stream"
    missing_values: tuple[float, ...] = ()
    timezone: str = "UTC"
