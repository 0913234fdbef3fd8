"""Cached, batched scorers: what a model thinks of the next move in many games at once."""
