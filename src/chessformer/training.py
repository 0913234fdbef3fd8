"""The one training loop."""

import functools
import json
import math
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor

from chessformer.batches import Cursor, row_length, rows_in, training_batches
from chessformer.budget import Budget, deferred_interrupt
from chessformer.checkpoints import (
    FORMAT_VERSION,
    MODEL_FILE,
    SUMMARY_FILE,
    read_tensors,
    save_checkpoint,
    write_tensors,
)
from chessformer.devices import tuned_for_training
from chessformer.held_out import nats_per_ply, tokens_per_ply
from chessformer.learner import Learner, targets_in
from chessformer.objectives import Objective
from chessformer.objectives.specs import parse_objective
from chessformer.presets import Preset, preset_named
from chessformer.samples import Samples
from chessformer.team import Team, joined
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import InputError, SettingError, UserError
from pgn_pipeline.folders import Json, claim, read_json, replacing, write_json
from pgn_pipeline.progress import Progress, noted, silent
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.sequences import Games
from pgn_pipeline.workers import is_abandoned

METRICS_FILE = "metrics.jsonl"
_RESUME_FILE = "resume.safetensors"
_SECONDS_BETWEEN_SAVES = 60
_EVEN_VALIDATIONS = 20
_TRAINED_PER_VALIDATED = 10  # tokens, at least, so that validating takes a few percent of the time


class DivergedError(UserError):
    """The loss stopped being finite."""


@dataclass(frozen=True)
class Training:
    """What a finished run reports. A loss is None when the corpus is too small to hold any game out."""

    preset: str
    parameters: int
    steps: int
    best_step: int  # whose weights were kept
    games: int  # estimated, in a corpus of over a million
    passes: float  # over the training games
    seconds: float
    val_nats_per_ply: float | None
    test_nats_per_ply: float | None


@dataclass
class _Place:
    """How far a run has come. With the weights and the optimiser's state, it is all that resuming needs."""

    cursor: Cursor = field(default_factory=Cursor)
    step: int = 0
    tokens: int = 0
    seconds: float = 0
    recent_nats: float = 0
    recent_tokens: int = 0
    metrics: list[Json] = field(default_factory=list)


def train(
    corpus: Corpus | Samples,
    out: Path | str,
    preset: Preset | str = "tiny",
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    objective: str = "next-token",
    device: str | None = None,
    progress: Progress = silent,
) -> Training:
    """Train on the corpus's training split, and keep the weights that do best on its validation split.

    Under `torchrun`, every process makes this same call, and they share each batch.
    """
    began, out = time.perf_counter(), Path(out)
    preset = preset_named(preset) if isinstance(preset, str) else preset
    budget = Budget(preset.optimisation.steps if steps is None and minutes is None else steps, minutes)
    _require_fitting(corpus, preset)
    with joined(device) as team, ExitStack() as stack:
        aim = parse_objective(objective, str(team.device))
        aim.check(preset.architecture)
        card = {
            "corpus": corpus.fingerprint, "cap": aim.cap(corpus.cap), "preset": preset.model_dump(),
            "objective": aim.fingerprint, **asdict(budget), "seed": seed,
            **({} if aim.cap(corpus.cap) == corpus.cap else {"games_cap": corpus.cap}),
            **({} if aim.plays else {"plays": False}),
        }  # fmt: skip
        _require_a_row_each(preset, team)
        if team.totals([card != team.from_leader(lambda: card)])[0]:
            raise SettingError("The processes' corpora or settings differ. Give every machine the same.")
        team.from_leader(lambda: stack.enter_context(claim(out, "training", card)))
        if not team.from_leader((out / SUMMARY_FILE).exists):
            with tuned_for_training():
                _Run(corpus, out, preset, aim, budget, card, team, began).finish(
                    progress if team.leads else silent
                )
        team.from_leader(lambda: (out / _RESUME_FILE).unlink(missing_ok=True))
        summary = team.from_leader(lambda: read_json(out / SUMMARY_FILE, FORMAT_VERSION, "result"))
        return Training(**summary["result"])


def read_metrics(folder: Path | str) -> list[Json]:
    """A run's curves: an entry for each validation."""
    return [json.loads(line) for line in Path(folder, METRICS_FILE).read_text(encoding="utf-8").splitlines()]


def _require_fitting(corpus: Corpus | Samples, preset: Preset) -> None:
    if isinstance(corpus, Samples):
        corpus.require_vocabulary(preset.architecture.vocabulary)
    elif preset.architecture.tokens == "symbols":
        raise SettingError("A corpus of games needs chars or moves as tokens, and not symbols.")


def _require_a_row_each(preset: Preset, team: Team) -> None:
    size, length = preset.optimisation.batch_tokens, row_length(preset.architecture)
    if rows_in(size, preset.architecture) < team.size:
        raise SettingError(
            f"{team.size} processes share each batch, and one of {size:,} tokens has too few rows for them. "
            f"Set --batch-tokens to {team.size * length:,} or more."
        )


class _Run:
    def __init__(
        self,
        corpus: Corpus | Samples,
        out: Path,
        preset: Preset,
        objective: Objective,
        budget: Budget,
        card: Json,
        team: Team,
        began: float,
    ) -> None:
        self.corpus, self.out, self.preset, self.card, self.team = corpus, out, preset, card, team
        self.games = corpus.only(Split.TRAINING)
        self.objective, self.budget = objective, budget
        flops = 6 * preset.architecture.fewest_parameters * preset.optimisation.batch_tokens
        compiled = self.budget.repays_compiling(flops) and team.device.type == "cuda"
        self.learner = Learner(preset, team, seed=card["seed"], objective=self.objective, compiled=compiled)
        self.size = team.from_leader(self.games.size)
        if isinstance(corpus, Corpus) and not self.size.games:
            under = "" if corpus.cap is None else f" with both players rated {corpus.cap} or less"
            raise InputError(f"{corpus.folder} has no training games{under}. Add games, or raise the cap.")
        self.tokens_per_ply = tokens_per_ply(self.games, preset.architecture, objective)
        self.place = _Place()
        if saved := team.from_leader(lambda: self._read(_RESUME_FILE)):
            self.learner.load_state(saved[0])
            self.place = _Place(**saved[1]["place"] | {"cursor": Cursor(*saved[1]["place"]["cursor"])})
        # The best weights may be newer than the place, so they carry their own step and loss.
        best = team.from_leader(lambda: self._read(MODEL_FILE))
        self.best: Json = best[1]["card"] if best else {}
        self.began = began - self.place.seconds

    def _read(self, name: str) -> tuple[dict[str, Tensor], Json] | None:
        return read_tensors(self.out / name) if (self.out / name).exists() else None

    @functools.cached_property
    def validation(self) -> Games:
        return self.corpus.only(Split.VALIDATION).sample(self.preset.optimisation.held_out_games)

    @property
    def spent(self) -> float:
        return self.budget.share(self.place.step, self.place.seconds)

    @property
    def passes(self) -> float:
        return self.place.tokens / self.tokens_per_ply / self.size.plies

    @property
    def recent_nats_per_ply(self) -> float:
        return self.place.recent_nats / self.place.recent_tokens * self.tokens_per_ply

    def finish(self, progress: Progress) -> None:
        place, team, saved_at = self.place, self.team, self.place.seconds
        batches = training_batches(
            self.games, self.preset.architecture, self.preset.optimisation.batch_tokens, self.card["seed"],
            place.cursor, self.objective,
        )  # fmt: skip
        progress("training", self.spent, 1)
        with closing(batches), deferred_interrupt() as interrupted:
            while self.spent < 1:
                stopping = self._step(*next(batches), interrupted)
                note = f"step {place.step:,}, {self.recent_nats_per_ply:.2f} nats a ply"
                if self._is_time_to_validate():
                    self.best, place.metrics = team.from_leader(self._validate)
                    place.recent_nats, place.recent_tokens = 0, 0
                if stopping or place.seconds > saved_at + _SECONDS_BETWEEN_SAVES:
                    team.from_leader(self._save_place)
                    saved_at = place.seconds
                if stopping:
                    raise KeyboardInterrupt
                progress(noted("training", note), self.spent, 1)
        team.from_leader(self._conclude)

    def _step(self, batch: Ints, cursor: Cursor, interrupted: threading.Event) -> bool:
        """Returns whether any process was asked to stop."""
        place, tokens = self.place, targets_in(batch)
        nats = self.learner.step(batch, self.learner.optimiser.rate_share(place.step, self.spent), place.step)
        clock = (time.perf_counter() - self.began) * self.team.leads  # all must go by one
        nats, place.seconds, stopping = self.team.totals(
            [nats, clock, interrupted.is_set() or is_abandoned()]
        )
        self._require_finite(nats)
        place.cursor, place.step, place.tokens = cursor, place.step + 1, place.tokens + tokens
        place.recent_nats, place.recent_tokens = place.recent_nats + nats, place.recent_tokens + tokens
        return bool(stopping)

    def _require_finite(self, number: float) -> None:
        if not math.isfinite(number):
            message = (
                f"The loss stopped being finite after step {self.place.step:,}. Lower the learning rates."
            )
            if self.best:
                message += f" The weights of step {self.best['step']:,} are in {self.out / MODEL_FILE}."
            raise DivergedError(message)

    def _require_finite_weights(self) -> None:
        """A step can ruin weights that no loss has yet used."""
        parameters = self.learner.decoder.parameters()
        self._require_finite(float(sum(weights.detach().sum() for weights in parameters)))

    def _save_place(self) -> None:
        self._require_finite_weights()
        write_tensors(self.out / _RESUME_FILE, self.learner.state(), {"place": asdict(self.place)})

    def _is_time_to_validate(self) -> bool:
        """At even shares of the budget, and more often at first, where a small corpus has its best step."""
        place, settings = self.place, self.preset.optimisation
        last = place.metrics[-1] if place.metrics else {"step": 0, "spent": 0}
        is_due = self.spent >= last["spent"] + 1 / _EVEN_VALIDATIONS or place.step >= 1.5 * last["step"]
        games = min(settings.held_out_games, self.size.games / len(Split.TRAINING.value))
        held_out_tokens = games * self.size.plies / self.size.games * self.tokens_per_ply
        return self.spent >= 1 or (is_due and place.recent_tokens >= _TRAINED_PER_VALIDATED * held_out_tokens)

    def _validate(self) -> tuple[Json, list[Json]]:
        """Returns the best weights' card, and the metrics with one more line."""
        place, decoder, best = self.place, self.learner.decoder, self.best
        self._require_finite_weights()
        loss = nats_per_ply(decoder, self.validation, self.objective)
        self._require_finite(loss or 0)
        if loss is None or not best or loss < best["val_nats_per_ply"]:
            best = self.card | {"step": place.step, "val_nats_per_ply": loss}
            save_checkpoint(self.out / MODEL_FILE, decoder, best)
        line = {
            "step": place.step,
            "spent": self.spent,
            "seconds": round(place.seconds, 2),
            "passes": self.passes,
            "train_nats_per_token": place.recent_nats / place.recent_tokens,
            "train_nats_per_ply": self.recent_nats_per_ply,
            "val_nats_per_ply": loss,
        }
        metrics = [*place.metrics, line]
        with replacing(self.out / METRICS_FILE) as draft:
            draft.write_text("".join(json.dumps(line) + "\n" for line in metrics), encoding="utf-8")
        return best, metrics

    def _conclude(self) -> None:
        decoder = self.learner.decoder
        decoder.load_state_dict(read_tensors(self.out / MODEL_FILE)[0])
        test_games = self.corpus.only(Split.TEST).sample(self.preset.optimisation.held_out_games)
        result = Training(
            preset=self.preset.name,
            parameters=decoder.parameter_count,
            steps=self.place.step,
            best_step=self.best["step"],
            games=self.size.games,
            passes=self.passes,
            test_nats_per_ply=nats_per_ply(decoder, test_games, self.objective),
            val_nats_per_ply=self.best["val_nats_per_ply"],
            seconds=time.perf_counter() - self.began,
        )
        write_json(self.out / SUMMARY_FILE, {"format_version": FORMAT_VERSION, "result": asdict(result)})
