"""Segments, durations, pitch statistics, alignment and label files."""
