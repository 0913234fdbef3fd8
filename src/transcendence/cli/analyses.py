"""The commands that show why a model transcends."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from transcendence.analyses import defaults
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
lazy from arena.analysis.theory import TWO_EXPERTS, read_crowd
lazy from arena.players.specs import parse_player
lazy from chessformer.model import Model
lazy from pgn_pipeline.corpus import Corpus
lazy from transcendence.analyses import (
    analyze_board,
    analyze_diversity,
    analyze_favor,
    analyze_humans,
    analyze_states,
    analyze_theory,
)
lazy from transcendence.wording import FAVOR_HEADER, ahead_until, estimate, favor_row, players_met

analyze = Typer(help="Look at why a model plays as it does.", no_args_is_help=True)


def _note_unused(given: Path | None) -> Path | None:
    if given:
        print(f"This analysis has no use for {given}.", file=sys.stderr)
    return given


ModelPath = Annotated[Path, Option(help="A training folder or checkpoint.")]
HeldOut = Annotated[Path, Option(help="Its test split gives the positions.")]
Depth = Annotated[int, Option(help="Of Stockfish's searches.")]
Temperatures = Annotated[list[float], Option(help="Per move. Repeat it for more.")]
# So that one script can give every kind the same --model and --corpus.
Unused = Annotated[Path | None, Option(hidden=True, callback=_note_unused)]


def _load(path: Path, device: str | None) -> dict[str, Model]:
    return {path.resolve().name: Model.load(path, device)}


def _show(
    summary: dict[str, Any], as_json: bool, out: Path, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    if as_json:
        print_json(summary)
    else:
        print_table(header, rows)
        print(f"\nThe figure is {out / summary['kind']}.png, and the table is beside it.")


@analyze.command()
def favor(
    model: ModelPath,
    out: Out,
    temperature: Temperatures = [*defaults.PAPERS_TEMPERATURES],  # noqa: B006
    opponent: Annotated[
        str | None, Option(help="A player.", show_default="the model at temperature 1")
    ] = None,
    positions: Annotated[int, Option(help="For each temperature.")] = defaults.PLAYED_POSITIONS,
    depth: Depth = defaults.MOVE_DEPTH,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
    corpus: Unused = None,
) -> None:
    """Expected reward, its gain over temperature 1, and agreement with Stockfish, in the model's games."""
    with showing_progress() as progress:
        summary = analyze_favor(
            _load(model, device), out, temperatures=temperature, positions=positions, depth=depth, seed=seed,
            opponent=parse_player(opponent, stockfish=stockfish) if opponent else None, stockfish=stockfish,
            progress=progress,
        )  # fmt: skip
    _show(summary, as_json, out, FAVOR_HEADER, map(favor_row, summary["findings"]))


@analyze.command()
def board(
    model: ModelPath,
    out: Out,
    moves: Annotated[
        list[str] | None,
        Option(
            help="Such as '1. e4 e5 2. Nf3'. Repeat it for more.", show_default="the most telling positions"
        ),
    ] = None,
    temperature: Temperatures = [*defaults.PAPERS_TEMPERATURES],  # noqa: B006
    boards: Annotated[int, Option(help="How many telling positions to find.")] = defaults.BOARDS,
    positions: Annotated[int, Option(help="How many to search for them.")] = defaults.PLAYED_POSITIONS,
    depth: Depth = defaults.MOVE_DEPTH,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
    corpus: Unused = None,
) -> None:
    """Draw a position at several temperatures: arrows for the moves' chances, colours for their rewards."""
    with showing_progress() as progress:
        summary = analyze_board(
            Model.load(model, device), out, moves=moves or [], temperatures=temperature, boards_found=boards,
            positions=positions, depth=depth, seed=seed, stockfish=stockfish, progress=progress,
        )  # fmt: skip
    header = [*(f"Reward at {t:g}" for t in summary["temperatures"]), "Position"]
    rows = ([*(f"{r:.1%}" for r in each["expected_rewards"]), each["fen"]] for each in summary["positions"])
    _show(summary, as_json, out, header, rows)


@analyze.command()
def humans(
    model: ModelPath,
    corpus: HeldOut,
    out: Out,
    temperature: Temperatures = [*defaults.COMPARED_TEMPERATURES],  # noqa: B006
    max_elo: Annotated[
        int | None, Option(help="The cap on both players.", show_default="the model's")
    ] = None,
    positions: Annotated[int, Option(help="How many to compare.")] = defaults.COMPARED_POSITIONS,
    depth: Depth = defaults.MOVE_DEPTH,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """The reward of the model's move less that of the move really played, by temperature, rating and ply."""
    with showing_progress() as progress:
        summary = analyze_humans(
            _load(model, device), Corpus.open(corpus).capped(max_elo), out, temperatures=temperature,
            positions=positions, depth=depth, seed=seed, stockfish=stockfish, progress=progress,
        )  # fmt: skip
    rows = (
        (
            f"{row['temperature']:g}",
            estimate(row["lead"], "+z.2f"),
            ahead_until(row),
            f"{row['games']:,}, between {players_met(summary['caps'][row['model']])}",
        )
        for row in summary["findings"]
    )
    _show(
        summary,
        as_json,
        out,
        ["Temperature", "Lead in win probability, points (95%)", "Clearly ahead", "Games"],
        rows,
    )


@analyze.command()
def diversity(
    corpus: Annotated[Path, Option(help="A folder that `filter` or `simulate` wrote.")],
    out: Out,
    cap: Annotated[
        list[int] | None,
        Option(help="Repeat it for more.", show_default="the paper's, or else thirds of the games"),
    ] = None,
    model: Annotated[
        Path | None, Option(help="A model, to set beside the players.", show_default="none")
    ] = None,
    samples: Annotated[
        int, Option(help="Moves behind each entropy. A position with fewer is left out.")
    ] = defaults.ENTROPY_SAMPLES,
    seed: Seed = 0,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """The entropy of the moves played in common positions, under each cap."""
    with showing_progress() as progress:
        summary = analyze_diversity(
            Corpus.open(corpus), out, caps=cap or [], models=_load(model, device) if model else None,
            samples=samples, seed=seed, progress=progress,
        )  # fmt: skip
    rows = (
        (
            row["source"],
            estimate(row["entropy"], ".3f", 1),
            estimate(row["difference_from_first"], "+z.3f", 1),
            row["positions"],
        )
        for row in summary["findings"]
    )
    _show(
        summary,
        as_json,
        out,
        ["Moves of", "Normalised entropy (95%)", "Less the first row's", "Positions"],
        rows,
    )


@analyze.command()
def states(
    model: ModelPath,
    corpus: HeldOut,
    out: Out,
    positions: Annotated[int, Option(help="How many to map.")] = defaults.MAPPED_POSITIONS,
    probe_positions: Annotated[
        int | None, Option(help="How many to probe.", show_default="ten times as many, up to 20,000")
    ] = None,
    depth: Depth = defaults.POSITION_DEPTH,
    seed: Seed = 0,
    stockfish: StockfishPath = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Map the last layer's states by t-SNE, and probe each layer for the board and who is winning."""
    with showing_progress() as progress:
        summary = analyze_states(
            _load(model, device), Corpus.open(corpus), out, positions=positions, depth=depth, seed=seed,
            probe_positions=probe_positions, stockfish=stockfish, progress=progress,
        )  # fmt: skip
    named = {f"{row['layer']}, {row['network']}": row for row in summary["probes"]} | {
        "a constant guess": summary["constant_guess"]
    }
    rows = (
        (name, estimate(row["board"]), estimate(row["chance_error"])) for name, row in named.items() if row
    )
    _show(
        summary, as_json, out, ["Layer", "Squares right, % (95%)", "Error in win probability, points"], rows
    )


@analyze.command()
def theory(
    out: Out,
    tables: Annotated[
        Path | None, Option(help="A JSON file of your own experts and rewards.", show_default="two experts")
    ] = None,
    repeats: Annotated[int, Option(help="Of the Gaussian toy.")] = defaults.TOY_REPEATS,
    seed: Seed = 0,
    as_json: AsJson = False,
    model: Unused = None,
    corpus: Unused = None,
) -> None:
    """A crowd of experts beside their average, worked out exactly; and the paper's Gaussian toy."""
    with showing_progress() as progress:
        crowd = read_crowd(tables) if tables else TWO_EXPERTS
        summary = analyze_theory(out, crowd=crowd, repeats=repeats, seed=seed, progress=progress)
    found, below = summary["crowd"], summary["crowd"]["transcends_below"]
    rows = [
        ("The best expert's reward", f"{found['best_expert']:.4g}"),
        ("The average's lead at temperature 1", f"{found['lead_at_1']:+z.4g}"),
        ("Its argmax's lead", f"{found['lead_of_argmax']:+z.4g}"),
        ("All low temperatures transcend", "no" if below is None else f"yes, up to {below:.2g}"),
    ]
    _show(summary, as_json, out, ["This crowd", ""], rows)
