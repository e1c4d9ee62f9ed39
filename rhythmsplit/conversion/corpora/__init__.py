"""Converting whole corpora into a folder."""
