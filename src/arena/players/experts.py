"""Simulated experts: one-ply rules of thumb, of the same strength on every machine."""

from abc import abstractmethod

import numpy as np

from arena.players.base import TIE_BREAK, Player
from pgn_pipeline.rules.bitboards import EVERYWHERE, lowest
from pgn_pipeline.rules.jit import Floats, Ints, inner, kernel
from pgn_pipeline.rules.legality import legal_moves
from pgn_pipeline.rules.live import Turns
from pgn_pipeline.rules.moves import (
    KING,
    MOST_LEGAL_MOVES,
    NO_MOVE,
    PAWN,
    WHITE,
    origin_of,
    piece_of,
    promotion_of,
    target_of,
)
from pgn_pipeline.rules.position import Position, in_check, is_attacked, load, piece_on, play, victim_square

PIECE_VALUES = np.array([0, 1, 3, 3, 5, 9, 0])
_MATE_VALUE = 1000.0
_KING_RELUCTANCE, _SHYNESS, _REPEAT_RELUCTANCE = 0.5, 0.3, 2.0
_TIE = 1e-9


class Expert(Player):
    """Plays the move that it values most, with ties broken at random."""

    @abstractmethod
    def values(self, turns: Turns) -> Floats:
        """A value for each legal move. Past them, a row holds nothing of meaning."""

    def choose(self, turns: Turns) -> Ints:
        picks = np.zeros(len(turns), np.int64)
        _pick_best(self.values(turns), turns.games.legal_counts[turns.slots], turns.dice(TIE_BREAK), picks)
        return turns.legal_move(picks)

    def policy(self, turns: Turns) -> Floats:
        is_legal = turns.legal_moves() != NO_MOVE
        values = np.where(is_legal, self.values(turns)[:, : is_legal.shape[1]], -np.inf)
        is_best = values > values.max(1, keepdims=True) - _TIE
        return np.asarray(is_best / is_best.sum(1, keepdims=True))


class MaterialExpert(Expert):
    """Mates if it can, and otherwise keeps the most material after the opponent's best capture."""

    name = "expert:material"

    def values(self, turns: Turns) -> Floats:
        games, out = turns.games, np.empty((len(turns), MOST_LEGAL_MOVES))
        replies = np.empty(MOST_LEGAL_MOVES, np.int32)
        _value_material(turns.slots, games.positions, games.legal, games.legal_counts, replies, out)
        return out


class HabitExpert(Expert):
    """Takes material, gives checks, pushes pawns and keeps its pieces back. It never looks for mate.

    These habits were chosen because a small model can learn them from text in minutes.
    """

    def __init__(self, *, check: float = 1.5, caution: float = 0.3, push: float = 4.0) -> None:
        self.tastes = np.array([check, caution, push], np.float64)
        given = {"check": check, "caution": caution, "push": push}
        usual = HabitExpert.__init__.__kwdefaults__ or {}
        self.name = "expert:habit" + "".join(f",{k}={v:g}" for k, v in given.items() if v != usual[k])

    def values(self, turns: Turns) -> Floats:
        games, out = turns.games, np.empty((len(turns), MOST_LEGAL_MOVES))
        plies = turns.plies
        previous = np.where(plies >= 2, games.moves[turns.slots, np.maximum(plies - 2, 0)], NO_MOVE)
        _value_habits(
            turns.slots, games.positions, games.legal, games.legal_counts, previous, self.tastes, out
        )
        return out


@inner
def _gain(position: Position, move: int) -> int:
    promoted = PIECE_VALUES[promotion_of(move)] - PIECE_VALUES[PAWN] if promotion_of(move) else 0
    return int(PIECE_VALUES[piece_on(position, victim_square(position, move))] + promoted)


@inner
def _best_capture(position: Position, replies: Ints) -> int:
    best = 0
    for reply in replies[: legal_moves(position, position.theirs | position.en_passant, replies)]:
        best = max(best, _gain(position, int(np.int64(reply))))
    return best


@kernel
def _value_material(
    slots: Ints, positions: Ints, legal: Ints, counts: Ints, replies: Ints, out: Floats
) -> None:
    for row, slot in enumerate(slots):
        position = load(positions[slot])
        for column in range(counts[slot]):
            move = int(np.int64(legal[slot, column]))
            after = play(position, move)
            mates = in_check(after) and legal_moves(after, EVERYWHERE, replies) == 0
            out[row, column] = _MATE_VALUE if mates else _gain(position, move) - _best_capture(after, replies)


@inner
def _habit_value(position: Position, move: int, previous: int, tastes: Floats) -> float:
    check, caution, push = tastes[0], tastes[1], tastes[2]
    piece, target, after = piece_of(move), target_of(move), play(position, move)
    value = _gain(position, move) + check * in_check(after)
    if is_attacked(position, target, after.ours, after.ours | after.theirs):
        value -= caution * PIECE_VALUES[piece]
    if piece == PAWN:
        return float(value + push * (target >> 3 if position.turn == WHITE else 7 - (target >> 3)) / 7)
    if previous != NO_MOVE and target_of(previous) == origin_of(move):
        value -= _REPEAT_RELUCTANCE
    if piece == KING:
        return float(value - _KING_RELUCTANCE)
    king = lowest(position.kings & position.theirs)
    steps = max(abs((king >> 3) - (target >> 3)), abs((king & 7) - (target & 7)))
    return float(value - _SHYNESS * (7 - steps) / 7)


@kernel
def _value_habits(
    slots: Ints, positions: Ints, legal: Ints, counts: Ints, previous: Ints, tastes: Floats, out: Floats
) -> None:
    for row, slot in enumerate(slots):
        position = load(positions[slot])
        for column in range(counts[slot]):
            move = int(np.int64(legal[slot, column]))
            out[row, column] = _habit_value(position, move, previous[row], tastes)


@kernel
def _pick_best(values: Floats, counts: Ints, dice: Floats, picks: Ints) -> None:
    for row in range(len(picks)):
        best, ties = -np.inf, 0
        for value in values[row, : counts[row]]:
            if value > best + _TIE:
                best, ties = value, 0
            ties += value > best - _TIE
        passes = int(dice[row] * ties)
        for column in range(counts[row]):
            passes -= values[row, column] > best - _TIE
            if passes < 0:
                picks[row] = column
                break
