"""Positions and moves, as lc0's networks number them. Black sees the board with its ranks flipped."""

import numpy as np
import torch
from torch import Tensor

from chessformer.devices import in_few_sizes
from pgn_pipeline.rules.bitboards import KNIGHT_JUMPS
from pgn_pipeline.rules.jit import Ints, kernel
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import (
    BISHOP,
    KING,
    PAWN,
    QUEEN,
    ROOK,
    origin_of,
    piece_of,
    promotion_of,
    target_of,
)
from pgn_pipeline.rules.position import START, pieces, play

INPUT_PLANES, POLICY_PLANES = 112, 80
_HISTORY, _PLANES_PER_POSITION = 8, 13
_CASTLING, _BLACK_TO_MOVE, _CLOCK, _ONES = 104, 108, 109, 111
_FULL = -1  # as a bitboard

# As (files, ranks), clockwise.
_DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
_STEPS = [(files * far, ranks * far) for files, ranks in _DIRECTIONS for far in range(1, 8)] + [*KNIGHT_JUMPS]
_PLANE_OF_STEP = np.zeros((15, 15), np.int64)  # negative steps index from the end
_PLANE_OF_STEP[tuple(np.transpose(_STEPS))] = range(len(_STEPS))
_PROMOTION_OFFSET = np.full(KING + 1, -1)  # a knight's promotion is the plain move
_PROMOTION_OFFSET[[ROOK, BISHOP, QUEEN]] = range(3)


def input_planes(turns: Turns, device: torch.device) -> Tensor:
    """[turns and some spare rows, INPUT_PLANES, ranks, files]. They travel to the device as bits."""
    games, boards = turns.games, np.zeros((len(turns), INPUT_PLANES), np.int64)
    clocks = np.zeros(len(turns), np.int64)
    _describe(turns.slots, games.plies, games.moves, games.keys, boards, clocks)
    ranks = torch.as_tensor(boards.astype("<i8", copy=False).view(np.uint8), device=device).unflatten(
        1, (-1, 8)
    )
    ranks = ranks.flip(2).where(ranks[:, _BLACK_TO_MOVE, None] != 0, ranks)
    files = torch.arange(8, dtype=torch.uint8, device=device)[:, None]
    planes = in_few_sizes(ranks.mT).contiguous()[:, :, None] >> files & 1  # convolutions want channels last
    planes[: len(turns), :, :, _CLOCK] = torch.as_tensor(clocks, device=device)[:, None, None]
    return planes.permute(0, 3, 1, 2)


def policy_places(turns: Turns) -> Ints:
    """Where each of `turns.legal_moves()` lies in the flattened policy."""
    moves, flip = turns.legal_moves(), 56 * (turns.plies[:, None] % 2)
    origins, targets = origin_of(moves) ^ flip, target_of(moves) ^ flip
    files, ranks = targets % 8 - origins % 8, targets // 8 - origins // 8
    castles = (piece_of(moves) == KING) & (abs(files) == 2)
    files = np.where(castles, np.where(files > 0, 3, -4), files)  # written as the king taking its rook
    promotions = _PROMOTION_OFFSET[promotion_of(moves)]
    planes = np.where(
        promotions < 0, _PLANE_OF_STEP[files, ranks], len(_STEPS) + 3 * (files + 1) + promotions
    )
    return np.asarray(64 * planes + origins)


@kernel
def _describe(slots: Ints, plies: Ints, history: Ints, keys: Ints, boards: Ints, clocks: Ints) -> None:
    for row, slot in enumerate(slots):
        position, planes = START, boards[row]
        for ply in range(plies[slot] + 1):
            if ply:
                position = play(position, int(np.int64(history[slot, ply - 1])))
            age = plies[slot] - ply
            if age >= _HISTORY:
                continue
            first, movers = age * _PLANES_PER_POSITION, position.theirs if age % 2 else position.ours
            for piece in range(PAWN, KING + 1):
                planes[first + piece - PAWN] = pieces(position, piece) & movers
                planes[first + piece - PAWN + 6] = pieces(position, piece) & ~movers
            for earlier in range(ply):
                if keys[slot, earlier] == keys[slot, ply]:
                    planes[first + 12] = _FULL
        for plane, corner in enumerate((0, 7, 56, 63)):
            planes[_CASTLING + plane] = _FULL * (position.castling >> (corner ^ 56 * position.turn) & 1)
        planes[_BLACK_TO_MOVE], planes[_ONES], clocks[row] = _FULL * position.turn, _FULL, position.clock
