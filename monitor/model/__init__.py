"""The mathematics: moments, regressors, projection, canonical pairs and limits."""
