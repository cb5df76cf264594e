"""The life of a stream: assemble, screen, score, decide, learn, snapshot. No I/O and no clock."""
