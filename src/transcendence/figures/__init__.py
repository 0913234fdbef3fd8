"""Figures, as pure functions of saved tables. Each takes the number of panels that fit side by side."""
