"""Renderers: each turns an analysis and a plan into sound."""
