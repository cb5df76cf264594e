"""Everything that waits: the daemon loop, Kafka, state files, routes, metrics and the web."""
