"""Which games a filter keeps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table, plies_of
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.scanner.games import MOST_PLIES, SkipReason, Wanted

Speed = Literal["ultrabullet", "bullet", "blitz", "rapid", "classical", "correspondence"]
SPEEDS: tuple[Speed, ...] = get_args(Speed)
_ANY_RATING = 2**15
_SPEED_LIMITS = (30, 180, 480, 1500, 21_600)  # Lichess's, on base + 40 × increment seconds
_FIRST_PERIOD = re.compile(r"(?:\d+/)?(\d{1,9})(?:\+(\d{1,9}(?:\.\d+)?))?(?::.*)?")


def speed_of(time_control: str | None) -> Speed | None:
    if (time_control := (time_control or "").strip()) == "-":
        return "correspondence"
    if not (period := _FIRST_PERIOD.fullmatch(time_control)):
        return None
    seconds = int(period[1]) + 40 * float(period[2] or 0)
    return SPEEDS[sum(seconds >= limit for limit in _SPEED_LIMITS)]


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The defaults keep every legal game between people. Bounds include their ends."""

    max_elo: int | None = None  # of both players
    min_elo: int | None = None
    speeds: Sequence[Speed] = ()
    min_plies: int | None = None
    max_plies: int | None = None
    terminations: Sequence[str] = ()  # values of the Termination tag, in any case
    bots: bool = False
    deduplicate: bool = False
    limit: int | None = None  # stop once this many are kept

    def __post_init__(self) -> None:
        for what, low, high in (
            ("rating", self.min_elo, self.max_elo),
            ("length", self.min_plies, self.max_plies),
        ):
            if low is not None and high is not None and low > high:
                raise SettingError(f"The lowest {what}, {low}, is above the highest, {high}.")
        if isinstance(self.speeds, str) or isinstance(self.terminations, str):
            raise SettingError("Give speeds and terminations as lists.")
        for speed in set(self.speeds) - set(SPEEDS):
            raise SettingError(f"There is no speed {speed!r}. The speeds are: {', '.join(SPEEDS)}.")
        if self.limit is not None and self.limit < 1:
            raise SettingError(f"A limit is at least one game, not {self.limit}.")

    def settings(self) -> Json:
        """Those that are set, in a form that is equal when the games kept are."""
        chosen = vars(self) | {"speeds": sorted(set(self.speeds)), "terminations": sorted(self._terminations)}
        return {key: value for key, value in chosen.items() if value is not False and value not in (None, [])}

    @property
    def _terminations(self) -> set[str]:
        return set(map(_plain, self.terminations))

    def for_scanner(self) -> Wanted:
        low, high = self.min_elo, self.max_elo
        return Wanted(
            min_elo=-_ANY_RATING if low is None else min(max(low, -_ANY_RATING), _ANY_RATING),
            max_elo=_ANY_RATING if high is None else min(max(high, -_ANY_RATING), _ANY_RATING),
            rated_only=low is not None or high is not None,
            bots=self.bots,
        )

    def judge(self, games: Table) -> Ints:
        """A SkipReason for each game that the scanner has passed."""
        reasons = np.zeros(len(games), np.uint8)
        plies = plies_of(games)
        reasons[
            (plies < (self.min_plies or 0))
            | (plies > (MOST_PLIES if self.max_plies is None else self.max_plies))
        ] = SkipReason.LENGTH
        if self.terminations:
            reasons[~_where(games, "termination", lambda tag: _plain(tag or "") in self._terminations)] = (
                SkipReason.TERMINATION
            )
        if self.speeds:
            reasons[~_where(games, "time_control", lambda tag: speed_of(tag) in self.speeds)] = (
                SkipReason.SPEED
            )
        return reasons


def _plain(termination: str) -> str:
    return re.sub(r"[\s_-]+", " ", termination).strip().lower()


def _where(games: Table, column: str, passes: Callable[[str | None], bool]) -> NDArray[np.bool_]:
    """Asks once for each distinct value."""
    coded = games[column].combine_chunks().dictionary_encode(null_encoding="encode")
    verdicts = np.array([passes(value) for value in coded.dictionary.to_pylist()], bool)
    return np.asarray(verdicts[np.asarray(coded.indices)])
