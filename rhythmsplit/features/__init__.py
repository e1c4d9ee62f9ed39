"""Feature extraction, the feature store, and the teachers that make the codes."""
