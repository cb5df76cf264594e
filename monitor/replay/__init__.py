"""`monitor replay`: the engine over history files, and what its alerts came to."""
