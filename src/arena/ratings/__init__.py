"""Ratings, as pure functions of results."""
