"""The default model: one conversion network, its training, and the voices that it speaks in."""
