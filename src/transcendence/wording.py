"""A study's findings in plain words, for the report and the terminal alike."""

from collections.abc import Mapping
from typing import Any

from arena.ratings.likelihood import Rating
from pgn_pipeline.folders import Json
lazy from chessformer.model import Model
lazy from transcendence.summary import ModelSummary, Summary

FAVOR_HEADER = (
    "Temperature", "Expected reward, %", "Gain over temperature 1", "Decided", "Gains in the best tenth",
    "Among Stockfish's top 1 / 3 / 5, %", "The same at 1", "Illegal at 1",
)  # fmt: skip


def headline(summary: Summary) -> str:
    passed, total = sum(model.transcends for model in summary.models), len(summary.models)
    if not passed and any(verdict(model) != "falls short" for model in summary.models):
        subject = "Undecided. The games do not show that a model passed"
    elif total == 1:
        subject = "Yes. The model passed" if passed else "No. The model did not pass"
    elif passed in (0, total):
        subject = f"{'Yes. Each' if passed else 'No. None'} of the {total} models passed"
    else:
        subject = f"In part. {passed} of the {total} models passed"
    return f"{subject} the best player in {'their' if 1 < passed < total else 'its'} data."


def cap_title(cap: int) -> str:
    return f"Cap {cap}".replace("-", "−")


def signed(lead: Rating) -> str:
    return estimate({"mean": lead.rating, "low": lead.low, "high": lead.high}, "+z.0f", 1)


def estimate(found: Mapping[str, Any], style: str = ".1f", scale: float = 100) -> str:
    """Without a mean, as after a clean sweep, it is a bound."""
    mean, low, high = (
        None if each is None else format(scale * each, style)
        for each in (found["mean"], found["low"], found["high"])
    )
    if mean is None:
        return f"above {low}" if low else f"below {high}" if high else "not measured"
    return mean if low == high else f"{mean} ({low} to {high})"


def favor_row(row: Json) -> list[str]:
    def tops(name: str) -> str:
        return " / ".join(f"{100 * found['mean']:.0f}" for key, found in row.items() if key.startswith(name))

    few = row["share_of_the_few"]
    return [
        f"{row['temperature']:g}", estimate(row["reward"]), estimate(row["favor"], "+z.2f"),
        f"{row['decided']['mean']:.0%}", "" if few is None else f"{few:.0%}", tops("among_engines_top"),
        tops("at_1_among_engines_top"), f"{row['illegal']['mean']:.1%}",
    ]  # fmt: skip


def ahead_until(row: Json) -> str:
    plies, firsts = row["ahead_for_plies"], [stage["first"] for stage in row["by_ply"]]
    if plies in firsts:  # the stage that ended the lead was measured
        return f"up to move {plies // 2}" if plies else "not from the start"
    return f"to move {(plies + 1) // 2} at least" if plies else "too few games to tell"


def players_met(cap: int | None) -> str:
    return "players of any rating" if cap is None else f"players rated {cap} or less"


def verdict(model: ModelSummary) -> str:
    lead = model.at(model.temperature).lead
    if model.transcends:
        return "transcends"
    if lead.low is not None and lead.low > 0:
        return "ahead, with another model's help"
    return "falls short" if lead.high is not None and lead.high < 0 else "undecided"


def method(summary: Summary) -> str:
    tokens = {"chars": "character", "moves": "move"}[summary.tokens]
    per = {"char": "character", "move": "move"}[summary.temperature_per]
    games = "Simulated crowd" if summary.crowd else "Real games"
    model = f"preset {summary.models[0].preset}, a token a {tokens}"
    rule = f" by the rule {summary.recipe.arena.rule}" if summary.recipe.arena.rule else ""
    return f"{games}; {model}; {summary.decoding} decoding{rule}; temperature per {per}"


def model_card(model: Model) -> str:
    card, size = model.card, f"{model.decoder.parameter_count / 1e6:.2g} million parameters"
    cap = "" if card.get("cap") is None else f" on games of {players_met(card['cap'])}"
    return str(
        card.get("about")
        or (f"{size}, trained for {card['step']} steps{cap}." if "step" in card else f"{size}.")
    )


def duration(seconds: float) -> str:
    units = [("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60)]
    if seconds < 2:
        return "a second"
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:,.0f} {unit}"
