"""Training the labeller."""
