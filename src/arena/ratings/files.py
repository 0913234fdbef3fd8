"""Ratings from the tags of any PGN files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from arena import ladder
from arena.ratings import glicko2
from arena.ratings.likelihood import Anchor, Rating, Record, fit
from pgn_pipeline.errors import InputError, SettingError
from pgn_pipeline.reading import read_games
from pgn_pipeline.scanner.games import Wanted
from pgn_pipeline.sources import Source, find_inputs
from pgn_pipeline.workers import local_executor

_MOST_POINTS = 10_000
_WHITES_SCORE = {"1-0": 1.0, "1/2-1/2": 0.5, "0-1": 0.0}


@dataclass(frozen=True)
class Standing:
    rating: Rating
    glicko: glicko2.Glicko
    games: int


@dataclass(frozen=True)
class Standings:
    players: dict[str, Standing]
    games: int
    unrated: int  # games with no result, or without two different players' names


def rate_files(inputs: Iterable[Path | str], anchors: Mapping[str, float] | None = None) -> Standings:
    """Rate everyone, strongest first. Without anchors, the ladder's players serve as them.

    Moves are not read, so any game with two names and a result counts.
    """
    rows = list(_tags(find_inputs(inputs)))
    games = [
        (white, black, _WHITES_SCORE[result])
        for white, black, result in rows
        if result in _WHITES_SCORE and white != black and not {white, black} & {"", "?"}
    ]
    if not games:
        raise InputError("No game here has a result and two players' names (the White and Black tags).")
    played = Counter(name for game in games for name in game[:2])
    for name, rating in (anchors or {}).items():
        if not abs(rating) <= _MOST_POINTS:
            raise SettingError(
                f"The anchor {name} is rated {rating:g}. Ratings lie within ±{_MOST_POINTS:,}."
            )
    known = {name: Anchor(rating) for name, rating in (anchors or {}).items()}
    known = known or {name: anchor for name, anchor in ladder.anchors().items() if name in played}
    if not known:
        raise SettingError(
            f"Give one player's rating, as in --anchor '{games[0][0]}=1500'. The rest follow from it."
        )
    for name in known.keys() - played.keys():
        similar = get_close_matches(name, played, n=5, cutoff=0)
        raise SettingError(
            f"The anchor {name} played none of these games. The nearest names: {'; '.join(similar)}."
        )
    records = [
        Record(w, b, n * (s == 1), n * (s == 0.5), n * (s == 0)) for (w, b, s), n in Counter(games).items()
    ]
    ratings = fit(records, known)
    glickos = glicko2.sequential(games, anchors or ladder.glicko_ratings())
    order = sorted(ratings, key=lambda name: (ratings[name].rating is None, -(ratings[name].rating or 0)))
    players = {name: Standing(ratings[name], glickos[name], played[name]) for name in order}
    return Standings(players, len(games), len(rows) - len(games))


def _tags(sources: list[Source]) -> Iterator[tuple[str, str, str]]:
    with local_executor() as executor:
        for source in sources:
            for batch in read_games(source, Wanted(tags_only=True), executor):
                for game in batch.scanned.games.select(["white", "black", "result"]).to_pylist():
                    yield (game["white"] or "").strip(), (game["black"] or "").strip(), game["result"]
