"""Commands that make and read corpora."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from transcendence.cli.terminal import AsJson, Out, Seed, StockfishPath, print_json, showing_progress

if TYPE_CHECKING:
    from pgn_pipeline.corpus import Corpus


def filter_(
    inputs: Annotated[list[Path], Argument(help="Files (.pgn or .pgn.zst), or folders of them.")],
    out: Out,
    max_elo: Annotated[
        int | None, Option(help="Both players at or below this.", show_default="no bound")
    ] = None,
    min_elo: Annotated[
        int | None, Option(help="Both players at or above this.", show_default="no bound")
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Keep the whole games of a cut or corrupt file.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a corpus from PGN, checking every move."""
    from pgn_pipeline.filtering import filter_games

    with showing_progress() as progress:
        corpus = filter_games(
            inputs, out, max_elo=max_elo, min_elo=min_elo, partial=partial, progress=progress
        )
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
    from arena import simulate as crowds
    from arena.players.specs import parse_player

    with showing_progress() as progress:
        players = [parse_player(spec, stockfish=stockfish) for spec in player or crowds.DEFAULT_CROWD]
        corpus = crowds.simulate(crowds.rated_crowd(players, out), out, games, seed=seed, progress=progress)
    _describe(corpus, as_json)


def _describe(corpus: "Corpus", as_json: bool) -> None:
    facts = {key: value for key, value in corpus.manifest.items() if key != "shards"}
    if as_json:
        print_json(facts)
        return
    print(f"Kept {facts['kept']:,} of {facts['read']:,} games in {corpus.folder}")
    for reason, count in facts["skipped"].items():
        print(f"  skipped {count:,}: {reason.replace('_', ' ')}")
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
    max_elo: Annotated[
        int | None, Option(help="Both players at or below this.", show_default="no bound")
    ] = None,
) -> None:
    """Write a corpus's games to standard output, in input order."""
    from pgn_pipeline.corpus import Corpus
    from pgn_pipeline.export import export

    sys.stdout.buffer.writelines(game.encode() for game in export(Corpus.open(corpus).capped(max_elo), form))
    sys.stdout.flush()
