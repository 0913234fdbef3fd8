"""How deep Stockfish searches. It is apart from the judge, so that the command line can show it at once."""

DEPTH, MOST_DEPTH = 6, 30  # the first for scoring every move
