"""What the games of a match add up to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from arena.ratings.likelihood import Record
from arena.referee import TERMINATIONS
from pgn_pipeline.records import Table, moves_of
from pgn_pipeline.rules.endings import BLACK_WON, DRAWN, RESULTS, WHITE_WON, Ending


@dataclass
class MatchResult:
    """From the side of the match's first player."""

    player: str
    opponent: str
    scores: list[float] = field(default_factory=list, repr=False)  # 1, 0.5 or 0, in the order played
    forfeits: int = 0
    moves: int = 0
    seconds: float = 0
    tallies: Counter[str] = field(default_factory=Counter)  # of the player's decoding rule
    varied_openings: bool = False
    endings: Counter[str] = field(default_factory=Counter)
    _hashes: set[int] = field(default_factory=set, repr=False)

    @property
    def distinct(self) -> int:
        """Two near-greedy players repeat a few games, which then say little of their strength."""
        return len(self._hashes)

    @property
    def distinct_share(self) -> float:
        return self.distinct / len(self.scores)

    @property
    def first_try_legality(self) -> float | None:
        """Under free decoding."""
        return self._share("legal_first_tries", "first_tries")

    @property
    def acceptance(self) -> float | None:
        """Of the drafted tokens that were checked, under speculative decoding."""
        return self._share("accepted", "drafted")

    @property
    def deferred_share(self) -> float | None:
        """Of its moves, under collaborative decoding."""
        return self._share("deferred", "gated")

    def _share(self, part: str, whole: str) -> float | None:
        return self.tallies[part] / self.tallies[whole] if self.tallies[whole] else None

    @property
    def record(self) -> Record:
        return Record(self.player, self.opponent, self.wins, self.draws, self.losses)

    @property
    def wins(self) -> int:
        return self.scores.count(1)

    @property
    def draws(self) -> int:
        return self.scores.count(0.5)

    @property
    def losses(self) -> int:
        return self.scores.count(0)

    def add(self, games: Table) -> None:
        results, endings = (games[name].to_numpy() for name in ("result", "termination"))
        played = moves_of(games)
        has_white = np.arange(len(self.scores), len(self.scores) + len(games)) % 2 == 0
        won = results == np.where(has_white, RESULTS[WHITE_WON], RESULTS[BLACK_WON])
        scores = won + 0.5 * (results == RESULTS[DRAWN])
        self.scores += scores.tolist()
        self.forfeits += int(np.sum((endings == TERMINATIONS[Ending.FORFEIT]) & (scores == 0)))
        facts = {key.decode(): value for key, value in games.schema.metadata.items()}
        opening_plies = int(facts.pop("opening_plies", 0))
        self.moves += int(np.sum((played.lengths - opening_plies + has_white) // 2))
        self.varied_openings |= opening_plies > 0
        self.seconds += float(facts.pop("seconds"))
        self.tallies.update({name: int(count) for name, count in facts.items()})
        self.endings.update(endings)
        self._hashes.update(hash(moves.tobytes()) for moves in played)


def pooled(matches: Sequence[MatchResult]) -> MatchResult:
    """As one match, under the names of the first."""
    whole = MatchResult(matches[0].player, matches[0].opponent)
    for match in matches:
        for name, value in vars(match).items():
            if isinstance(value, bool | set):
                setattr(whole, name, getattr(whole, name) | value)
            elif not isinstance(value, str):
                setattr(whole, name, getattr(whole, name) + value)
    return whole
