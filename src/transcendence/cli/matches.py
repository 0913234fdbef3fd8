"""Commands that play and rate."""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pgn_pipeline.errors import SettingError
from transcendence.cli.terminal import (
    AsJson,
    Device,
    Out,
    Seed,
    StockfishPath,
    print_json,
    print_table,
    showing_progress,
)
lazy from arena.ladder import ANCHOR, PUBLISHED, calibrate, calibration
lazy from arena.measure import Measurement, measure
lazy from arena.players.specs import parse_player
lazy from arena.protocol import PROTOCOLS
lazy from arena.ratings.files import rate_files
lazy from arena.ratings.glicko2 import Glicko
lazy from arena.ratings.likelihood import Rating, lead
lazy from arena.results import pooled
lazy from arena.tournament import GAMES_FILE
lazy from arena.uci import serve

Rule = Annotated[
    str | None,
    Option(
        help="A model's decoding rule and its options, such as nucleus,p=0.5. The rules are sample, greedy, "
        "top-k, nucleus, epsilon, beam, mbr, multi-prompt, contrastive, speculative and collaborative.",
        show_default="sample",
    ),
]


def arena(
    player: Annotated[
        str,
        Argument(help="A training folder or checkpoint, random, expert:habit, stockfish:level=1,ms=100, ..."),
    ],
    out: Out,
    opponent: Annotated[
        list[str] | None,
        Option(help="A player. Repeat it for more.", show_default="the ladder's players near it"),
    ] = None,
    temperature: Annotated[
        list[float] | None, Option(help="Repeat it for a sweep.", show_default="1, or the rule's own")
    ] = None,
    rule: Rule = None,
    decoding: Annotated[
        Literal["legal", "free"] | None,
        Option(help="Mask illegal moves, or allow five tries and then forfeit.", show_default="legal"),
    ] = None,
    temperature_per: Annotated[
        Literal["char", "move"] | None,
        Option(help="What the temperature sharpens.", show_default="each token"),
    ] = None,
    games: Annotated[
        int | None, Option(min=1, help="For each opponent and temperature.", show_default="100")
    ] = None,
    precision: Annotated[
        float | None,
        Option(
            help="Play the ladder until the games pin the rating to ± this, in place of --games.",
            show_default="none",
        ),
    ] = None,
    protocol: Annotated[
        Literal["paper"] | None,
        Option(
            help="Stockfish levels 1, 3 and 5, and free decoding, unless set otherwise.", show_default="none"
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler's address.", show_default="this machine's cores")
    ] = None,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    as_json: AsJson = False,
) -> None:
    """Play matches, save their games, and rate the player."""
    with showing_progress() as progress:
        usual = PROTOCOLS[protocol] if protocol else {}
        asked = {"decoding": decoding or usual.get("decoding"), "per": temperature_per, "rule": rule}
        given = {key: value for key, value in asked.items() if value}
        sweep = [{"temperature": value} for value in dict.fromkeys(temperature)] if temperature else [{}]
        players = [parse_player(player, stockfish=stockfish, **given, **options) for options in sweep]
        opponents = [
            parse_player(spec, stockfish=stockfish) for spec in opponent or usual.get("opponents", [])
        ]
        measured = measure(
            players, out, opponents=opponents, games=games, precision=precision, seed=seed,
            stockfish=stockfish, scheduler=scheduler, progress=progress,
        )  # fmt: skip
    matches = [(each.player, match) for each in measured for match in each.matches]
    if as_json:
        fields = (
            "player", "opponent", "wins", "draws", "losses", "forfeits", "first_try_legality", "distinct",
            "distinct_share", "varied_openings", "endings", "acceptance", "deferred_share",
        )  # fmt: skip
        print_json(
            {
                "matches": [
                    {"temperature": p.temperature, **{f: getattr(m, f) for f in fields}} for p, m in matches
                ],
                "ratings": [
                    {"player": m.player.name, "temperature": m.player.temperature, "games": m.games}
                    | _rating_json(m.rating, m.glicko)
                    for m in measured
                ],
                "moves": sum(match.moves for _, match in matches),
                "seconds": sum(match.seconds for _, match in matches),
            }
        )
        return
    for each in measured:
        _print_measurement(each, precision)
    print(f"The games are in {out / GAMES_FILE}")


def _print_measurement(measured: Measurement, precision: float | None) -> None:
    matches = measured.matches
    print(f"{measured.player.name}\nRating: {measured.rating}. Glicko-2: {_glicko_text(measured.glicko)}.")
    if precision:
        margin = measured.rating.games_margin
        reached = (
            f"The games alone give ±{margin:.0f}; the rest is the ladder's own uncertainty. "
            if margin
            else ""
        )
        missed = f"±{precision:g} is out of reach: its opponents disagree, or none is near its strength."
        print((reached + missed * ((margin or math.inf) > precision)).strip())
    print_table(
        ["Opponent", "Won", "Drawn", "Lost", "Forfeits", "Distinct games", "Lead (95%)"],
        [(*m.record[1:], m.forfeits, f"{m.distinct_share:.0%}", lead(*m.record[2:])) for m in matches],
    )
    whole = pooled(matches)
    print("Endings: " + ", ".join(f"{count:,} {name}" for name, count in whole.endings.most_common()) + ".")
    for what, share, count, unit in (
        ("Legal at the first try", whole.first_try_legality, "first_tries", "moves"),
        ("Accepted", whole.acceptance, "drafted", "drafted tokens"),
        ("Deferred", whole.deferred_share, "gated", "moves"),
    ):
        if share is not None:
            print(f"{what}: {share:.1%} of {whole.tallies[count]:,} {unit}.")
    if any(match.opponent in PUBLISHED.keys() - {ANCHOR} for match in matches):
        print("Glicko-2 takes the paper's ratings for Stockfish's levels, and the other rating the ladder's.")
    for match in matches:
        if match.varied_openings:
            print(
                f"It and {match.opponent} would repeat one game, so they played pairs from varied openings."
            )
    print()


def uci(
    checkpoint: Annotated[Path, Argument(help="A training folder, a checkpoint, or shipped.")],
    temperature: Annotated[
        float | None,
        Option(
            min=0, help="Until the host sets the option Temperature.", show_default="0.001, or the rule's own"
        ),
    ] = None,
    rule: Rule = None,
    device: Device = None,
) -> None:
    """Play as a UCI engine, in a chess GUI or a bot."""
    sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
    serve(
        checkpoint,
        sys.stdin,
        lambda line: print(line, flush=True),
        temperature=temperature,
        rule=rule,
        device=device,
    )


def rate(
    games: Annotated[list[Path], Argument(help="PGN files, or folders of them. Only their tags are read.")],
    anchor: Annotated[
        list[str] | None,
        Option(help="NAME=RATING. Repeat it for more.", show_default="the ladder's players in these games"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rate the players of any PGN, by maximum likelihood and by Glicko-2."""
    standings = rate_files(games, dict(map(_parse_anchor, anchor or [])))
    if as_json:
        players = {
            name: _rating_json(s.rating, s.glicko) | {"games": s.games}
            for name, s in standings.players.items()
        }
        print_json({"players": players, "games": standings.games, "unrated_games": standings.unrated})
        return
    print_table(
        ["Player", "Rating (95%)", "Glicko-2", "Games"],
        [
            (name, each.rating, _glicko_text(each.glicko), each.games)
            for name, each in standings.players.items()
        ],
    )
    if standings.unrated:
        print(f"Left out: {standings.unrated:,} games without a result or two different players' names.")


def ladder(
    measure_into: Annotated[
        Path | None,
        Option(
            help="Play the ladder afresh into this folder, which takes about an hour on two cores.",
            show_default="play nothing",
        ),
    ] = None,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    as_json: AsJson = False,
) -> None:
    """Show the players whose ratings are known."""
    if measure_into:
        with showing_progress() as progress:
            found = calibrate(measure_into, seed=seed, stockfish=stockfish, progress=progress)
    else:
        found = calibration()
    if as_json:
        print_json(found | {"published": PUBLISHED})
        return
    rungs, fit = found["rungs"] | {ANCHOR: {"rating": PUBLISHED[ANCHOR], "error": 0}}, found["fit"]
    print_table(
        ["Player", "Rating", "Standard error", "The paper's"],
        sorted(
            ((name, rung["rating"], rung["error"], PUBLISHED.get(name, "")) for name, rung in rungs.items()),
            key=lambda row: row[1],
        ),
    )
    print(
        f"Measured with {found['stockfish']}, in {len(found['matches'])} matches. Beyond luck, a typical "
        f"match departs from this scale by {fit['misfit']} points, which intervals include."
    )


def _parse_anchor(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name.strip(), float(number)
    raise SettingError(f"Write an anchor as NAME=RATING, such as stockfish=1552, not as {text!r}.")


def _rating_json(rating: Rating, glicko: Glicko | None) -> dict[str, float | None]:
    return vars(rating) | {"glicko2": glicko and glicko.rating, "rd": glicko and glicko.deviation}


def _glicko_text(glicko: Glicko | None) -> str:
    return "none" if glicko is None else f"{glicko.rating:z.0f} (RD {glicko.deviation:.0f})"
