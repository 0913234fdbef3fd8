"""The analyses' defaults, which the command line shows without importing them."""

from arena.analysis.depths import DEPTH

PAPERS_TEMPERATURES, COMPARED_TEMPERATURES = (0.001, 0.75, 1), (0.001, 0.5, 1)
PLAYED_POSITIONS, COMPARED_POSITIONS, MAPPED_POSITIONS = 1500, 4000, 1000
MOVE_DEPTH, POSITION_DEPTH = DEPTH, 8  # of Stockfish, when it scores every move and when only the best
BOARDS, ENTROPY_SAMPLES, TOY_REPEATS = 3, 50, 10
