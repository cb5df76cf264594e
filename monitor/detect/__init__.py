"""Judging: from errors to evidence, and from evidence to faults."""
