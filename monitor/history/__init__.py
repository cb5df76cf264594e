"""What the charts draw: each stream's records, summaries of older ones, its alerts and its commands."""
