"""The daemon without Kafka: lines in, alerts on standard output, and state in a directory."""
