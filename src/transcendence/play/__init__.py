"""A local page on which to play a model, and to watch temperature change its mind."""
