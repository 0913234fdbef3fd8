"""The ladder: players of measured strength, from the random mover up to the paper's anchor."""

import functools
from pathlib import Path

from arena.engines import engine_name
from arena.players.engine import Stockfish
from arena.players.specs import parse_player
from arena.ratings.likelihood import Z95, Anchor, fit
from arena.tournament import Match, open_tournament
from pgn_pipeline.errors import SettingError
from pgn_pipeline.folders import Json, read_json, write_json
from pgn_pipeline.progress import Progress, silent

FORMAT_VERSION = 1
ANCHOR = "stockfish:level=1,ms=100"
# The paper's ratings, for Stockfish 16.1. The first defines the scale; the others are not measured here.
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
)
_NEIGHBOURS = 3


@functools.cache
def calibration() -> Json:
    """What `calibrate` measured, as shipped with the package."""
    return read_json(Path(__file__).with_name("ladder.json"), FORMAT_VERSION)


def anchors() -> dict[str, Anchor]:
    """Every player whose rating is known, by name."""
    measured = {name: Anchor(**rung) for name, rung in calibration()["rungs"].items()}
    return measured | {name: Anchor(rating) for name, rating in PUBLISHED.items()}


def calibrate(
    out: Path,
    *,
    games: int = 400,
    anchor_games: int = 96,
    seed: int = 0,
    stockfish: Path | None = None,
    progress: Progress = silent,
) -> Json:
    """Play each rung against the next three, and fit them all at once. Writes `ladder.json` in `out`."""
    players = [parse_player(name, stockfish=stockfish) for name in (*RUNGS, ANCHOR)]
    matches = [
        Match(player, opponent, anchor_games if opponent.name == ANCHOR else games)
        for index, player in enumerate(players, 1)
        for opponent in players[index : index + _NEIGHBOURS]
    ]
    settings = {"rungs": [player.fingerprint for player in players], "games": [games, anchor_games]}
    with open_tournament(out, settings, seed, progress) as tournament:
        results = tournament.play(matches, "ladder")
    records = [result.record for result in results]
    ratings, rungs = fit(records, {ANCHOR: Anchor(PUBLISHED[ANCHOR])}), {}
    for name in RUNGS:
        rating, margin = ratings[name].rating, ratings[name].games_margin
        if rating is None or margin is None:
            raise SettingError(f"These games do not link {name} to the anchor. Play more of them.")
        rungs[name] = {"rating": round(rating), "error": round(margin / Z95)}
    ladder = {
        "format_version": FORMAT_VERSION,
        "stockfish": engine_name(Stockfish(stockfish).program),
        "seed": seed,
        "rungs": rungs,
        "matches": [record._asdict() for record in records],
    }
    write_json(out / "ladder.json", ladder)
    return ladder
