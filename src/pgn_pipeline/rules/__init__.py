"""The rules of chess as compiled bitboard kernels. `live` and `sequences` are their Python face."""
