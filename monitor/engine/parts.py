"""Where the compiled step finds things. An address of 0 stands for a part that a stream lacks."""

from monitor.kernel.packed import Counts, Packed, pointer_to

# A stream's own parts, then those of its present mode.
PROGRESS, SIGNALS, SENSORS, FAULTS, LAPSES, SAMPLE, EVIDENCE, SECTIONS = range(8)
PARTS = SECTIONS + 1
MODEL, CONDITIONS, LEVEL, PEERS = range(4)  # of each section
SECTION_PARTS = PEERS + 1


class Directory(Packed):
    """Of a mode's sections."""

    addresses: Counts  # (sections · SECTION_PARTS)
    events: Counts  # (sections) the refits that the latest record made due


class Bench(Packed):
    """The addresses of what all streams of a configured model share."""

    rules: int
    wishes: int
    scratch: int
    reading: int


bench_at, directory_at = pointer_to(Bench), pointer_to(Directory)
