"""How much do finished imitators, such as Maia, gain from a low temperature?"""

from collections.abc import Sequence
from typing import Annotated

from matplotlib.figure import Figure
from pydantic import Field, NonNegativeFloat, PositiveInt

from arena.measure import measure
from arena.planning import FINEST_PRECISION
from arena.tournament import Match, open_tournament
from pgn_pipeline.folders import Json
from pgn_pipeline.progress import prefixed
from transcendence.experiments.base import Bench, Experiment, lead_in, points
from transcendence.figures.style import dodged, finished, looks, panels, plot_estimates, styled
from transcendence.summary import RatingRow
from transcendence.teachers import shareable


class Temperatures(Experiment):
    players: Annotated[list[str], Field(min_length=1)]
    temperatures: Annotated[list[NonNegativeFloat], Field(min_length=1)]
    precision: Annotated[float, Field(ge=FINEST_PRECISION)] = 35  # of each rating on the ladder
    match_games: PositiveInt = 1000  # between the lowest temperature and 1

    def run(self, bench: Bench) -> list[Json]:
        findings, temperatures = [], sorted({*self.temperatures, 1.0})
        for number, spec in enumerate(self.players, 1):
            name = shareable(spec).removeprefix("maia:")
            folder, progress = bench.out / f"player-{number}", prefixed(bench.progress, name)
            players = {t: bench.player(spec, temperature=t) for t in temperatures}
            measured = measure(
                list(players.values()), folder / "ladder", precision=self.precision, seed=self.seed,
                stockfish=bench.stockfish, progress=progress,
            )  # fmt: skip
            with open_tournament(folder / "direct", {}, self.seed, progress) as tournament:
                match = Match(players[temperatures[0]], players[1], self.match_games)
                [direct] = tournament.play([match], "against itself")
            ratings = [
                {"temperature": t} | RatingRow.of(m).model_dump()
                for t, m in zip(players, measured, strict=True)
            ]
            findings.append({"player": name, "ratings": ratings, "gain": lead_in(direct)})
        return findings

    @styled
    def figure(self, findings: list[Json], columns: int) -> Figure:
        figure, (ladder, direct) = panels(2, columns, 3.2)
        for index, (row, look) in enumerate(zip(findings, looks(), strict=False)):
            places = [each["temperature"] + dodged(index, len(findings)) / 5 for each in row["ratings"]]
            ratings, margins = (
                [each[key] or float("nan") for each in row["ratings"]] for key in ("rating", "games_margin")
            )
            ladder.errorbar(
                places, ratings, margins, markersize=4, capsize=2, elinewidth=0.8, label=row["player"], **look
            )
            plot_estimates(direct, [index], [row["gain"]], **look)
        ladder.set(title="On the ladder", xlabel="Temperature", ylabel="Rating")
        ladder.grid(axis="y")
        direct.set_xticks(range(len(findings)), [row["player"] for row in findings])
        direct.set(title=f"Temperature {min(self.temperatures):g} against 1", ylabel="Lead in a direct match")
        direct.set(xlim=(-0.5, len(findings) - 0.5), ylim=(min(0, direct.get_ylim()[0]), None))
        return finished(
            figure,
            "Unless a player says otherwise: legal decoding, temperature per token. "
            "Intervals are 95%, without the ladder's own uncertainty",
        )

    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        def rating(each: Json) -> str:
            return points({"mean": each["rating"], "low": each["low"], "high": each["high"]}, "z.0f")

        return [
            (
                "Player",
                *(f"At {each['temperature']:g}" for each in findings[0]["ratings"]),
                "Lowest against 1",
            ),
            *((row["player"], *map(rating, row["ratings"]), points(row["gain"])) for row in findings),
        ]
