"""Commands that make and read corpora."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from transcendence.cli.terminal import AsJson, MaxElo, Out, Seed, StockfishPath, print_json, showing_progress
lazy from arena import simulate as crowds
lazy from arena.maia.files import download_maia
lazy from arena.players.specs import parse_player
lazy from pgn_pipeline import lichess
lazy from pgn_pipeline.corpus import Corpus
lazy from pgn_pipeline.export import export as exported
lazy from pgn_pipeline.filtering import describe_skips, filter_games


def download(
    months: Annotated[
        list[str], Argument(help="Such as 2013-01; recent ones take 30 GB each. Or maia-1100 to maia-1900.")
    ],
    out: Annotated[Path, Option(help="The folder to save them in.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Download Lichess's monthly dumps or Maia's networks, and check them. An unfinished dump resumes."""
    with showing_progress() as progress:
        networks = [name for name in months if name.startswith("maia")]
        dumps = [name for name in months if name not in networks]
        files = [str(download_maia(name, out)) for name in networks]
        files += map(str, lichess.download(dumps, out, progress=progress) if dumps else [])
    if as_json:
        print_json({"files": files})
    else:
        print(*files, sep="\n")


def filter_(
    inputs: Annotated[
        list[str],
        Argument(
            help="Files (PGN, .zst, .gz, .bz2, Parquet), folders, Lichess months, addresses, or - for a pipe."
        ),
    ],
    out: Out,
    max_elo: MaxElo = None,
    min_elo: Annotated[
        int | None, Option(help="Both players at or above this.", show_default="no bound")
    ] = None,
    speed: Annotated[
        list[str] | None,
        Option(
            help="ultrabullet, bullet, blitz, rapid, classical or correspondence. Repeat it for more.",
            show_default="all",
        ),
    ] = None,
    min_plies: Annotated[
        int | None, Option(help="The shortest game to keep.", show_default="no bound")
    ] = None,
    max_plies: Annotated[
        int | None, Option(help="The longest game to keep.", show_default="no bound")
    ] = None,
    termination: Annotated[
        list[str] | None,
        Option(help="Such as normal or time-forfeit. Repeat it for more.", show_default="all"),
    ] = None,
    limit: Annotated[
        int | None, Option(help="Stop once this many games are kept.", show_default="none")
    ] = None,
    bots: Annotated[bool, Option("--bots", help="Keep the games of players titled BOT too.")] = False,
    deduplicate: Annotated[
        bool, Option("--deduplicate", help="Skip repeated games. It takes up to 35 bytes of memory a game.")
    ] = False,
    partial: Annotated[
        bool, Option("--partial", help="Keep the whole games of a cut or corrupt file.")
    ] = False,
    scheduler: Annotated[
        str | None,
        Option(help="A Dask scheduler, whose workers read an input each.", show_default="this machine"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a corpus from PGN, checking every move."""
    with showing_progress() as progress:
        corpus = filter_games(
            inputs, out, max_elo=max_elo, min_elo=min_elo, speeds=speed or [], min_plies=min_plies,
            max_plies=max_plies, terminations=termination or [], limit=limit, bots=bots,
            deduplicate=deduplicate, partial=partial, scheduler=scheduler, progress=progress,
        )  # fmt: skip
    _describe(corpus, as_json)


def simulate(
    out: Out,
    games: Annotated[int, Option(min=1, help="How many games to play.")],
    player: Annotated[
        list[str] | None,
        Option(help="A member of the crowd. Repeat it for more.", show_default="three habit experts"),
    ] = None,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    as_json: AsJson = False,
) -> None:
    """Make a corpus from games among simulated players."""
    with showing_progress() as progress:
        players = [parse_player(spec, stockfish=stockfish) for spec in player or crowds.DEFAULT_CROWD]
        corpus = crowds.simulate(crowds.rated_crowd(players, out), out, games, seed=seed, progress=progress)
    _describe(corpus, as_json)


def _describe(corpus: Corpus, as_json: bool) -> None:
    facts = {key: value for key, value in corpus.manifest.items() if key not in ("shards", "pipe_end")}
    if as_json:
        print_json(facts)
        return
    print(f"Kept {facts['kept']:,} of {facts['read']:,} games in {corpus.folder}")
    for line in describe_skips(facts):
        print(line)
    if caps := facts.get("under_caps"):
        print("  under each cap: " + "; ".join(f"{count:,} at {cap}" for cap, count in caps.items()))
    for name in facts.get("without_games", []):
        print(f"  {name} holds no games.")
    for damage in facts.get("damaged", []):
        print(f"  {damage}")
    for member in facts["settings"].get("crowd", []):
        print(f"  rated {member['rating']}: {member['player']}")


def export(
    corpus: Annotated[Path, Argument(help="A folder that `filter` or `simulate` wrote.")],
    form: Annotated[
        Literal["text", "pgn", "jsonl"],
        Option("--format", help="text is the paper's: `;1.e4 e5`, a game a line."),
    ] = "pgn",
    max_elo: MaxElo = None,
) -> None:
    """Write a corpus's games to standard output, in input order."""
    sys.stdout.buffer.writelines(
        game.encode() for game in exported(Corpus.open(corpus).capped(max_elo), form)
    )
    sys.stdout.flush()
