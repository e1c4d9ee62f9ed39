"""Utterances in memory or on disk, and the batches made from them."""
