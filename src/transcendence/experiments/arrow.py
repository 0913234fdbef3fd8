"""Is chess easier to predict forward than backward? Both ways estimate the same joint probability."""

import math
from collections.abc import Sequence
from compression import zstd
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field, PositiveInt, model_validator

from arena.analysis.estimates import crossed_mean
from chessformer.held_out import nats_per_ply
from chessformer.objectives.specs import parse_objective
from chessformer.presets import Settings
from chessformer.samples import Samples
from chessformer.tokenizers.base import framed
from chessformer.tokenizers.move_head import PATH_INDEX, PATHS, SEPARATOR
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json, digest
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.moves import IDENTITY
from pgn_pipeline.rules.sequences import Games, movetext
from transcendence.controls.arrows import prime_products, sparse_linear
from transcendence.experiments.base import Bench, Experiment, GameSource, points
from transcendence.experiments.symbols import Lesson, Network, taught
from transcendence.figures.objectives import arrow_figure

_DIRECTIONS = "next-token", "backward"
_LANGUAGES = {"primes": (prime_products, 7), "linear": (sparse_linear, 60)}  # with the largest size
_TEST_PARTS, _TEST_SAMPLES, _MOST_GAMES, _ZSTD_GAMES = 20, 4000, 1_000_000, 10_000


class Setting(Settings):
    varies: str  # settings that vary the same thing are drawn together
    title: str
    source: GameSource = GameSource()
    context: Annotated[int, Field(ge=2, le=4096)] = 64  # plies
    network: Network = Network()


class Control(Settings):
    language: Literal["primes", "linear"]
    size: Annotated[int, Field(ge=2)]  # the digits of a prime, or the bits of x
    samples: Annotated[int, Field(ge=200, le=10**7)] = 200_000
    network: Network = Network()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not (8 if self.language == "linear" else 2) <= self.size <= _LANGUAGES[self.language][1]:
            raise ValueError("size is from 2 to 7 for primes, and from 8 to 60 for linear")
        return self


class Arrow(Experiment):
    settings: list[Setting] = Field(default=[])
    controls: list[Control] = Field(default=[])
    training_seeds: PositiveInt = 3

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.settings and not self.controls:
            raise ValueError("give settings, controls or both")
        return self

    def run(self, bench: Bench) -> list[Json]:
        sources = {digest(each.source.model_dump()): each.source for each in self.settings}
        # First, so that missing games are met before any training.
        corpora = {
            key: each.corpus(bench, bench.out / f"corpus-{key:x}", self.seed) for key, each in sources.items()
        }
        controls = [
            self._control(bench, bench.out / f"control-{n}", c) for n, c in enumerate(self.controls, 1)
        ]
        return controls + [
            self._chess(bench, bench.out / f"chess-{n}", each, corpora[digest(each.source.model_dump())])
            for n, each in enumerate(self.settings, 1)
        ]

    def _control(self, bench: Bench, folder: Path, control: Control) -> Json:
        make = _LANGUAGES[control.language][0]
        rows, vocabulary, entropy = make(control.size, control.samples, np.random.default_rng(self.seed))
        test, training = np.split(rows, [min(_TEST_SAMPLES, len(rows) // 10)])
        found = self._compared(bench, folder, training, test, vocabulary, control.network, rows.shape[1])
        return {"varies": None, "title": control.language, "entropy_bits": entropy / math.log(2)} | found

    def _chess(self, bench: Bench, folder: Path, setting: Setting, corpus: Corpus) -> Json:
        training, test = (corpus.only(split).sample(_MOST_GAMES) for split in (Split.TRAINING, Split.TEST))
        rows = [windows(games, setting.context) for games in (training, test)]
        if len(rows[1]) < _TEST_PARTS:
            raise InputError(
                f"{setting.title} has too few games to hold any out. Use a few thousand or more."
            )
        symbols_a_game = 1 + len(test.values) / len(test)
        found = self._compared(bench, folder, rows[0], rows[1], len(PATHS), setting.network, symbols_a_game)
        games = {"games": len(training), "test_games": len(test), "zstd_bits": zstd_bits(training, test)}
        return {"varies": setting.varies, "title": setting.title} | games | found

    def _compared(
        self,
        bench: Bench,
        folder: Path,
        training: Ints,
        test: Ints,
        vocabulary: int,
        network: Network,
        unit: float,
    ) -> Json:
        """Test losses, in bits for each `unit` of symbols."""
        seeds, parts = range(self.seed, self.seed + self.training_seeds), np.array_split(test, _TEST_PARTS)
        lessons = [Lesson(direction, seed) for direction in _DIRECTIONS for seed in seeds]
        models = taught(bench, folder, training, vocabulary, network, lessons)
        nats = [
            [
                nats_per_ply(model, Samples(part).sample(len(part)), parse_objective(lesson.objective))
                for part in parts
            ]
            for lesson, model in models.items()
        ]
        forward, backward = np.array(nats, float).reshape(2, len(seeds), -1) * unit / math.log(2)
        return {
            "parameters": models[lessons[0]].parameter_count, "forward_bits": crossed_mean(forward),
            "backward_bits": crossed_mean(backward),
            "excess_percent": crossed_mean(100 * (backward - forward) / forward.mean()),
        }  # fmt: skip

    def figure(self, findings: list[Json], columns: int) -> Figure:
        return arrow_figure(findings, columns)

    def table(self, findings: list[Json]) -> list[Sequence[str]]:
        return [
            ("Text", "Forward, bits a game or sample", "Backward", "Its excess, %", "zstd, or the entropy"),
            *(
                (
                    row["title"], points(row["forward_bits"], ".1f"), points(row["backward_bits"], ".1f"),
                    points(row["excess_percent"], "+z.1f"),
                    f"{row.get('zstd_bits') or row['entropy_bits']:.1f}",
                )
                for row in findings
            ),
        ]  # fmt: skip


def windows(games: Games, length: int) -> Ints:
    """The games end to end, a symbol a ply, cut into equal pieces. So no piece favours either direction."""
    stream = PATH_INDEX[framed(games, SEPARATOR, closed=False).values & IDENTITY].astype(np.int32)
    return np.reshape(stream[: len(stream) // length * length], (-1, length))


def zstd_bits(training: Games, test: Games) -> float:
    """What a test game's text adds to an archive that already holds some training games."""
    known, new = (
        b"".join(text.tobytes() + b"\n" for text in movetext(games, numbered=False))
        for games in (training.take(np.arange(min(_ZSTD_GAMES, len(training)))), test)
    )
    return 8 * (len(zstd.compress(known + new, 19)) - len(zstd.compress(known, 19))) / len(test)
