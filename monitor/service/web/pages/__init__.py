"""Charts and pages, for both the live page and the replay report."""
