"""The ladder: players of measured strength, from the random mover up to the paper's strongest opponent."""

import functools
from pathlib import Path

import numpy as np

from arena.ratings.likelihood import POINTS_PER_LOGIT, Z95, Anchor, Departures, Record, fit
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, digest, read_json, write_json
from pgn_pipeline.progress import Progress, silent
lazy from arena.engines import engine_name
lazy from arena.players.engine import Stockfish
lazy from arena.players.specs import parse_player
lazy from arena.tournament import Match, open_tournament

FORMAT_VERSION = 1
ANCHOR = "stockfish:level=1,ms=100"
# The paper's ratings, for Stockfish 16.1. The first defines the scale, and the others are measured afresh.
PUBLISHED = {ANCHOR: 1552, "stockfish:level=3,ms=100": 1842, "stockfish:level=5,ms=100": 2142}

# Roughly weakest first, with the three kinds of player interleaved.
RUNGS = (
    "random",
    "stockfish:level=0,depth=1,noise=0.9",
    "expert:habit,noise=0.75",
    "expert:material,noise=0.8",
    "stockfish:level=0,depth=1,noise=0.7",
    "expert:habit,noise=0.5",
    "expert:material,noise=0.6",
    "stockfish:level=0,depth=1,noise=0.5",
    "expert:habit,noise=0.25",
    "expert:material,noise=0.4",
    "expert:habit",
    "stockfish:level=0,depth=1,noise=0.35",
    "expert:material,noise=0.2",
    "stockfish:level=0,depth=1,noise=0.2",
    "expert:material",
    "stockfish:level=0,depth=1,noise=0.1",
    "stockfish:level=0,depth=1,noise=0.05",
    "stockfish:level=0,depth=1",
    "stockfish:level=2,depth=3",
    "stockfish:level=3,depth=4",
    "stockfish:level=4,depth=5,noise=0.02",
    "stockfish:level=4,depth=5",
    "stockfish:level=5,depth=6,noise=0.02",
    "stockfish:level=5,depth=6",
    "stockfish:level=6,depth=7",
)
_STEPS = (1, 2, 3, 6)  # up the ladder, to each rung's opponents. The long step tests the scale.
_GAMES = 400
_SLOW_GAMES = dict(zip(RUNGS[-3:], (200, 200, 128), strict=True))
# Games at 100 ms take seconds each, so these three meet only the rungs nearest them.
_TIMED = dict(zip(PUBLISHED, [(RUNGS[-8:-4], 96), (RUNGS[-4:-1], 48), (RUNGS[-2:], 64)], strict=True))


@functools.cache
def calibration() -> Json:
    """What `calibrate` measured, as shipped with the package."""
    return read_json(Path(__file__).with_name("ladder.json"), FORMAT_VERSION)


def anchors() -> dict[str, Anchor]:
    """Every player whose rating is known, by name."""
    rungs = calibration()["rungs"] | {ANCHOR: {"rating": PUBLISHED[ANCHOR]}}
    return {name: Anchor(**rung, misfit=calibration()["fit"]["misfit"]) for name, rung in rungs.items()}


def glicko_ratings() -> dict[str, float]:
    """Glicko-2 is the paper's method, so the paper's three opponents keep the paper's ratings in it."""
    return {name: anchor.rating for name, anchor in anchors().items()} | PUBLISHED


def edition() -> str:
    """Changes with any rating, and so with the opponents that would be chosen."""
    return f"{digest(calibration()['rungs']):016x}"


def schedule() -> list[tuple[str, str, int]]:
    """The calibration's matches: two players, and their games."""
    matches = [
        (rung, other, _SLOW_GAMES.get(other, _GAMES))
        for step in _STEPS
        for rung, other in zip(RUNGS, RUNGS[step:], strict=False)
        if step < _STEPS[-1] or other not in _SLOW_GAMES
    ]
    return matches + [(rung, timed, games) for timed, (rungs, games) in _TIMED.items() for rung in rungs]


def calibrate(
    out: Path, *, seed: int = 0, stockfish: Path | None = None, progress: Progress = silent
) -> Json:
    """Play the schedule, and fit all its players at once. Writes `ladder.json` in `out`."""
    players = {name: parse_player(name, stockfish=stockfish) for name in (*RUNGS, *PUBLISHED)}
    matches = [Match(players[name], players[other], games) for name, other, games in schedule()]
    settings = {"rungs": [player.fingerprint for player in players.values()], "schedule": schedule()}
    with open_tournament(out, settings, seed, progress) as tournament:
        records = [result.record for result in tournament.play(matches, "ladder")]
    ladder = {
        "format_version": FORMAT_VERSION,
        "stockfish": engine_name(Stockfish(stockfish).program),
        "seed": seed,
        **fitted(records),
        "matches": [record._asdict() for record in records],
    }
    write_json(out / "ladder.json", ladder)
    return ladder


def fitted(records: list[Record]) -> Json:
    """The rungs' ratings, and how well one scale fits their matches."""
    ratings, points, rungs = fit(records, {ANCHOR: Anchor(PUBLISHED[ANCHOR])}), {}, {}
    for name, found in ratings.items():
        if found.rating is None or found.games_margin is None:
            raise SettingError(f"These games do not link {name} to the anchor. Try another seed.")
        points[name], rungs[name] = (
            found.rating,
            {"rating": round(found.rating), "error": round(found.games_margin / Z95)},
        )
    gaps = np.array([points[record.player] - points[record.opponent] for record in records])
    departures = Departures.of(np.array([record[2:] for record in records]), gaps / POINTS_PER_LOGIT)
    return {
        "rungs": {name: rungs[name] for name in sorted(rungs, key=points.__getitem__) if name != ANCHOR},
        "fit": {
            "misfit": round(departures.misfit(len(records) - len(rungs) + 1) * POINTS_PER_LOGIT),
            "widest_step": round(np.diff(sorted(points.values())).max()),
        },
    }
