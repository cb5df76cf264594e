"""Settings, one module for each group of sections."""
