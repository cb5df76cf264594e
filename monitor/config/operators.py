"""`[http]` and `[[routes]]`."""

from monitor.config.base import Section


class HttpSettings(Section):
    listen: str = "127.0.0.1:9464"


class RouteSettings(Section):
    pass
