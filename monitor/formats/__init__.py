"""Messages and tables in, records out."""
