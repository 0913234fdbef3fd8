"""Players: each gets a batch of games and returns a move for each."""
