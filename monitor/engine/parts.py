"""Where the compiled step finds things. An address of 0 stands for a part that a stream lacks."""

from monitor.kernel.packed import Packed, pointer_to

# A stream's own parts, then those of its present mode.
PROGRESS, SIGNALS, SENSORS, FAULTS, LAPSES, SAMPLE, MODEL, CONDITIONS, LEVEL, EVIDENCE = range(10)
PARTS = EVIDENCE + 1


class Bench(Packed):
    """The addresses of what all streams of a configured model share."""

    rules: int
    wishes: int
    scratch: int
    estimate: int
    reading: int


bench_at = pointer_to(Bench)
