"""Positions picked from games, and what a model thinks in them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
lazy import torch

from arena.translation import board_of
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import InputError, SettingError
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.records import Table, plies_of
from pgn_pipeline.rules.jit import Floats, Ints
from pgn_pipeline.rules.live import LiveGames, Turns
from pgn_pipeline.rules.moves import IDENTITY, MOST_LEGAL_MOVES, NO_MOVE
from pgn_pipeline.rules.position import Position
from pgn_pipeline.rules.sequences import Games
lazy from chessformer.decoding import tempered
lazy from chessformer.model import Model

FEWEST_POSITIONS, MOST_POSITIONS = 10, 100_000
_GAMES_AT_ONCE = 4096


def require_count(positions: int) -> None:
    if not FEWEST_POSITIONS <= positions <= MOST_POSITIONS:
        raise SettingError(f"Ask for {FEWEST_POSITIONS} to {MOST_POSITIONS:,} positions, not {positions:,}.")


def held_out_games(corpus: Corpus, most: int) -> Table:
    """Moves and ratings of the test split, which no model trains on."""
    games = corpus.only(Split.TEST).sample_table(most, ["moves", "white_elo", "black_elo"])
    if plies_of(games).sum() - len(games) < FEWEST_POSITIONS:
        under = "" if corpus.cap is None else f" rated {corpus.cap} or less"
        raise InputError(
            f"{corpus.folder} has too few games{under} to hold any out. Use a few hundred games or more."
        )
    return games


def places_of(games: Games) -> tuple[Ints, Ints]:
    """The game and the ply of each move."""
    rows = np.repeat(np.arange(len(games)), games.lengths)
    return rows, np.arange(len(rows)) - games.offsets[rows]


@dataclass(frozen=True)
class Positions:
    """Distinct places in games, each with a legal move to make."""

    games: Games
    rows: Ints  # the game that each is in
    plies: Ints  # moves played before it

    @classmethod
    def drawn(cls, games: Games, count: int, seed: int, among: NDArray[np.bool_] | None = None) -> Self:
        """At random, from those before each move, or before the moves that `among` marks."""
        rows, plies = places_of(games)
        choices = np.arange(len(rows)) if among is None else np.flatnonzero(among)
        picks = np.random.default_rng(seed).permutation(choices)[:count]
        return cls(games, rows[picks], plies[picks])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, picks: Ints | slice) -> Self:
        return type(self)(self.games, self.rows[picks], self.plies[picks])

    def histories(self) -> Games:
        return self.games.take(self.rows, self.plies)

    @property
    def played(self) -> Ints:
        """The move that followed each."""
        return np.asarray(self.games.values[self.games.offsets[self.rows] + self.plies] & IDENTITY)

    def walk(self, slots: int) -> Iterator[tuple[Ints, Turns]]:
        """Some positions' numbers, and their turns. A game keeps its slot, so a cache reads it only once."""
        used, place = np.unique(self.rows, return_inverse=True)
        lasts = np.zeros(len(used), np.int64)
        np.maximum.at(lasts, place, self.plies)
        for first in range(0, len(used), slots):
            last, inside = lasts[first : first + slots], np.flatnonzero(place // slots == first // slots)
            moves = self.games.take(used[first : first + slots], last).padded(NO_MOVE, int(last.max()) + 1)
            live = LiveGames(len(last), moves.shape[1])
            for ply, column in enumerate(moves.T):
                if len(here := inside[self.plies[inside] == ply]):
                    yield here, Turns(live, place[here] - first)
                live.push(np.flatnonzero(last > ply), column[last > ply])

    @functools.cached_property
    def bitboards(self) -> Ints:
        """The fields of a `Position`, a row each."""
        return self._survey[0]

    @functools.cached_property
    def legal_moves(self) -> Ints:
        """Padded with NO_MOVE."""
        moves = self._survey[1]
        return moves[:, : (moves != NO_MOVE).sum(1).max()]

    @functools.cached_property
    def fens(self) -> list[str]:
        rows = zip(self.bitboards.tolist(), self.plies.tolist(), strict=True)
        return [board_of(Position(*fields), ply).fen() for fields, ply in rows]

    @functools.cached_property
    def _survey(self) -> tuple[Ints, Ints]:
        bitboards = np.zeros((len(self), len(Position._fields)), np.int64)
        moves = np.full((len(self), MOST_LEGAL_MOVES), NO_MOVE, np.int32)
        for here, turns in self.walk(_GAMES_AT_ONCE):
            legal = turns.legal_moves()
            bitboards[here], moves[here, : legal.shape[1]] = (
                turns.games.positions[turns.slots],
                legal & IDENTITY,
            )
        return bitboards, moves

    def log_probs(self, model: Model, progress: Progress = silent) -> Floats:
        """The model's exact chance of writing each of `legal_moves`; -inf in the padding."""
        scorer, done = model.scorer(model.games_at_once), 0
        found = np.full(self.legal_moves.shape, -np.inf)
        for here, turns in self.walk(model.games_at_once):
            scored = scorer.move_log_probs(turns).cpu().numpy()
            found[here, : scored.shape[1]], done = scored, done + len(here)
            progress("asking the model", done, len(self))
        return found


def policy(log_probs: Floats, temperature: float) -> Floats:
    """The chance of each legal move, with the temperature applied per move."""
    return tempered(torch.from_numpy(log_probs), temperature).numpy()
