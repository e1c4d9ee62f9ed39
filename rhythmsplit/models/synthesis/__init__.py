"""The learned synthesiser: a source and a filter, trained through their own waveform."""
