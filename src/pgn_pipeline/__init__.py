"""Chess rules, reading PGN, filtering, and the corpus. Nothing here imports torch."""
