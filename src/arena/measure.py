"""Rating players on the ladder: choosing their opponents, playing, and fitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from arena import ladder
from arena.engines import find_stockfish
from arena.players.base import Player
from arena.players.specs import parse_player
from arena.ratings import glicko2
from arena.ratings.likelihood import Rating, Record, fit
from arena.tournament import Match, MatchResult, Tournament, open_tournament
from pgn_pipeline.progress import Progress, silent

_SCOUTING_ROUNDS, _SCOUTING_GAMES = 3, 16
_FIRST_GUESS = "expert:material,noise=0.4"
_REACH = 400  # further than this, a game says little
_SUBJECT = "the player"  # under its own name, a rung that is being rated would be its own anchor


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
    games: int = 100,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> list[Measurement]:
    """Play `games` against each opponent. With none given, each player meets the ladder's nearest."""
    rungs = [] if opponents else available_rungs(find_stockfish(stockfish))
    settings = {
        "players": {player.name: player.fingerprint for player in players},
        "opponents": [player.fingerprint for player in opponents or rungs],
        "games": games,
    }
    with open_tournament(Path(out), settings, seed, progress) as tournament:
        chosen = [opponents] * len(players) if opponents else nearest_opponents(tournament, players, rungs)
        return rate_against(tournament, players, chosen, games)


def available_rungs(stockfish: Path | None) -> list[Player]:
    """The ladder's players; without a Stockfish, only the built-in ones."""
    names = [name for name in ladder.anchors() if stockfish or ladder.kind_of(name) != "stockfish"]
    return [parse_player(name, stockfish=stockfish) for name in names]


def nearest_opponents(
    tournament: Tournament, players: Sequence[Player], rungs: Sequence[Player]
) -> list[list[Player]]:
    """For each player, the nearest rung of each kind. The games that find them count for nothing else."""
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
            # An imagined draw keeps the guess finite after a clean sweep.
            records[index].append(
                Record(_SUBJECT, result.opponent, result.wins, result.draws + 1, result.losses)
            )
            guesses[index] = fit(records[index], known)[_SUBJECT].rating or 0

    chosen = []
    for guess in guesses:
        nearest, *others = by_distance(guess)
        by_kind = {ladder.kind_of(nearest.name): nearest}
        for rung in others:
            if abs(known[rung.name].rating - guess) <= _REACH:
                by_kind.setdefault(ladder.kind_of(rung.name), rung)
        chosen.append(list(by_kind.values()))
    return chosen


def rate_against(
    tournament: Tournament, players: Sequence[Player], opponents: Sequence[Sequence[Player]], games: int
) -> list[Measurement]:
    """Each player meets its own list of opponents."""
    schedule = [
        [Match(player, other, games) for other in others]
        for player, others in zip(players, opponents, strict=True)
    ]
    results = iter(tournament.play([match for matches in schedule for match in matches], "rating"))
    return [
        _measurement(player, [next(results) for _ in matches])
        for player, matches in zip(players, schedule, strict=True)
    ]


def _measurement(player: Player, matches: list[MatchResult]) -> Measurement:
    known = ladder.anchors()
    rated = [match for match in matches if match.opponent in known]
    if not rated:
        return Measurement(player, matches, Rating(), None, 0)
    records = [Record(_SUBJECT, match.opponent, match.wins, match.draws, match.losses) for match in rated]
    games = [(_SUBJECT, match.opponent, score) for match in rated for score in match.scores]
    glicko = glicko2.sequential(games, {name: anchor.rating for name, anchor in known.items()})[_SUBJECT]
    return Measurement(player, matches, fit(records, known)[_SUBJECT], glicko, len(games))
