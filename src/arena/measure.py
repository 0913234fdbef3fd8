"""Rating players on the ladder: choosing their opponents, playing, and fitting."""

import functools
import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from arena import ladder
from arena.engines import engine_name, find_stockfish
from arena.planning import FINEST_PRECISION, SUBJECT, best_guess, next_round
from arena.players.base import Player
from arena.players.specs import parse_player
from arena.ratings import glicko2
from arena.ratings.likelihood import Rating, Record, fit
from arena.results import MatchResult, pooled
from arena.tournament import Match, Tournament, open_tournament
from pgn_pipeline.errors import SettingError
from pgn_pipeline.progress import Progress, silent

_log = logging.getLogger(__name__)
_SCOUTING_ROUNDS, _SCOUTING_GAMES = 3, 32
_FIRST_GUESS = "expert:material,noise=0.4"
_REACH = 250  # further than this, a game says little


@dataclass(frozen=True)
class Measurement:
    """A player's matches, and the ratings that follow from those against players of known strength."""

    player: Player
    matches: list[MatchResult]
    rating: Rating
    glicko: glicko2.Glicko | None
    games: int  # behind the ratings


def measure(
    players: Sequence[Player],
    out: Path | str,
    *,
    opponents: Sequence[Player] = (),
    games: int | None = None,
    precision: float | None = None,
    seed: int = 0,
    stockfish: Path | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Measurement]:
    """Play `games`, or 100, against each opponent. With none given, they meet the ladder's players near them.

    With a `precision` in place of both, each plays the ladder until its games pin its rating to ± that.
    """
    if precision is not None and (games is not None or opponents):
        raise SettingError("A precision chooses the opponents and the number of games. Give it alone.")
    if precision is not None and not FINEST_PRECISION <= precision < math.inf:
        raise SettingError(f"A precision is {FINEST_PRECISION} rating points or more, not {precision:g}.")
    games = 100 if games is None else games
    rungs = [] if opponents else available_rungs(find_stockfish(stockfish))
    settings = {
        "players": {player.name: player.fingerprint for player in players},
        "opponents": [player.fingerprint for player in opponents or rungs],
        **({"ladder": ladder.edition()} if rungs else {}),
        **({"precision": precision} if precision else {"games": games}),
    }
    with open_tournament(Path(out), settings, seed, progress, scheduler) as tournament:
        if precision:
            return rate_to_precision(tournament, players, rungs, precision)
        return rate_against(tournament, players, opponents or choose_panel(tournament, players, rungs), games)


def available_rungs(stockfish: Path | None) -> list[Player]:
    """The ladder's quick players; without a Stockfish, only the built-in ones."""
    if stockfish:
        _note_another_version(engine_name(stockfish))
    names = [name for name in ladder.RUNGS if stockfish or not name.startswith("stockfish")]
    return [parse_player(name, stockfish=stockfish) for name in names]


@functools.cache
def _note_another_version(name: str) -> None:
    if name != (calibrated := ladder.calibration()["stockfish"]):
        _log.warning(
            "The ladder was measured with %s, so its Stockfish rungs may differ in %s.", calibrated, name
        )


def choose_panel(tournament: Tournament, players: Sequence[Player], rungs: Sequence[Player]) -> list[Player]:
    """The rungs near any of these players, for all to meet. The scouting games count for nothing else.

    A player who draws often looks stronger against stronger opponents. With one wide panel that cannot
    pass for a difference between the players, and it shows in their intervals.
    """
    known = ladder.anchors()
    guesses = [known[_FIRST_GUESS].rating] * len(players)
    records: list[list[Record]] = [[] for _ in players]

    def by_distance(guess: float) -> list[Player]:
        return sorted(rungs, key=lambda rung: abs(known[rung.name].rating - guess))

    for round_ in range(1, _SCOUTING_ROUNDS + 1):
        matches = [
            Match(p, by_distance(g)[0], _SCOUTING_GAMES) for p, g in zip(players, guesses, strict=True)
        ]
        for index, result in enumerate(tournament.play(matches, f"scouting, round {round_}", report=False)):
            records[index] += subjects_records([result])
            guesses[index] = best_guess(records[index], known)

    nearest = [rung for guess in guesses for rung in by_distance(guess)[:2]]
    near = [
        rung for rung in rungs if any(abs(known[rung.name].rating - guess) <= _REACH for guess in guesses)
    ]
    return sorted(dict.fromkeys(nearest + near), key=lambda rung: known[rung.name].rating)


def rate_against(
    tournament: Tournament, players: Sequence[Player], opponents: Sequence[Player], games: int
) -> list[Measurement]:
    results = iter(
        tournament.play([Match(player, other, games) for player in players for other in opponents], "rating")
    )
    return [_measurement(player, [next(results) for _ in opponents]) for player in players]


def rate_to_precision(
    tournament: Tournament, players: Sequence[Player], rungs: Sequence[Player], precision: float
) -> list[Measurement]:
    """Each round's opponents follow from the rounds before, and all the games count."""
    known, by_name = ladder.anchors(), {rung.name: rung for rung in rungs}
    anchors = {name: known[name] for name in by_name}
    rounds: list[list[MatchResult]] = [[] for _ in players]
    for number in itertools.count(1):
        planned = [
            (played, Match(player, by_name[name], games))
            for player, played in zip(players, rounds, strict=True)
            for name, games in next_round(subjects_records(played), anchors, precision).items()
        ]
        if not planned:
            break
        results = tournament.play([match for _, match in planned], f"rating, round {number}")
        for (played, _), result in zip(planned, results, strict=True):
            played.append(result)
    return [_measurement(player, played) for player, played in zip(players, rounds, strict=True)]


def subjects_records(matches: list[MatchResult]) -> list[Record]:
    return [match.record._replace(player=SUBJECT) for match in matches]


def _measurement(player: Player, played: list[MatchResult]) -> Measurement:
    """From matches in the order played, which Glicko-2 depends on."""
    known, opponents = ladder.anchors(), dict.fromkeys(match.opponent for match in played)
    matches = [pooled([match for match in played if match.opponent == name]) for name in opponents]
    rated = [match for match in played if match.opponent in known]
    if not rated:
        return Measurement(player, matches, Rating(), None, 0)
    games = [(SUBJECT, match.opponent, score) for match in rated for score in match.scores]
    glicko = glicko2.sequential(games, ladder.glicko_ratings())[SUBJECT]
    return Measurement(player, matches, fit(subjects_records(rated), known)[SUBJECT], glicko, len(games))
