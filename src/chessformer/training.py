"""The one training loop."""

import itertools
import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from chessformer.batches import held_out_batches, training_batches
from chessformer.checkpoints import (
    FORMAT_VERSION,
    MODEL_FILE,
    SUMMARY_FILE,
    read_tensors,
    save_checkpoint,
    write_tensors,
)
from chessformer.decoder import TOKENIZERS, Decoder
from chessformer.devices import choose_device, mixed_precision
from chessformer.objectives import OBJECTIVES, Objective, next_token
from chessformer.optimiser import Optimiser
from chessformer.presets import Preset, preset_named
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.corpus import Corpus, Split
from pgn_pipeline.errors import InputError, SettingError, UserError
from pgn_pipeline.folders import Json, claim, read_json, replacing, write_json
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.rules.jit import Ints
from pgn_pipeline.rules.sequences import Games
from pgn_pipeline.workers import is_abandoned

METRICS_FILE = "metrics.jsonl"
_RESUME_FILE = "resume.safetensors"
_VALIDATIONS, _FEWEST_STEPS_BETWEEN_VALIDATIONS = 10, 200
_SECONDS_BETWEEN_SAVES = 60


class DivergedError(UserError):
    """The loss stopped being finite."""


@dataclass(frozen=True)
class Training:
    """What a finished run reports. A loss is None when the corpus is too small to hold any game out."""

    preset: str
    parameters: int
    steps: int
    best_step: int  # whose weights were kept
    games: int
    passes: float  # over the training games
    seconds: float
    val_nats_per_ply: float | None
    test_nats_per_ply: float | None


@dataclass
class _Place:
    """How far a run has come. With the weights and the optimiser's state, it is all that resuming needs."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0
    recent_nats: float = 0
    recent_tokens: int = 0
    best_step: int = 0
    best_loss: float | None = None
    metrics: list[Json] = field(default_factory=list)


def train(
    corpus: Corpus,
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
    """Train on the corpus's training split, and keep the weights that do best on its validation split."""
    began, out = time.perf_counter(), Path(out)
    preset = preset_named(preset) if isinstance(preset, str) else preset
    if steps is not None and minutes is not None:
        raise SettingError("Give a budget in steps or in minutes, not both.")
    if minutes is None:
        steps = preset.optimisation.steps if steps is None else steps
    if not 0 < (steps or minutes or 0) < math.inf:
        raise SettingError("The budget, in steps or minutes, must be above zero.")
    if objective not in OBJECTIVES:
        raise SettingError(f"There is no objective {objective!r}. Use one of: {', '.join(OBJECTIVES)}.")
    card = {
        "corpus": corpus.fingerprint, "cap": corpus.cap, "preset": preset.model_dump(),
        "objective": objective, "steps": steps, "minutes": minutes, "seed": seed,
    }  # fmt: skip
    with claim(out, "training", card):
        if not (out / SUMMARY_FILE).exists():
            result = _Run(corpus, out, preset, card, choose_device(device), began).finish(progress)
            write_json(out / SUMMARY_FILE, {"format_version": FORMAT_VERSION, "result": asdict(result)})
        (out / _RESUME_FILE).unlink(missing_ok=True)
        return Training(**read_json(out / SUMMARY_FILE, FORMAT_VERSION)["result"])


@torch.no_grad()
def nats_per_ply(decoder: Decoder, games: Games, objective: Objective = next_token) -> float | None:
    """The negative log-probability of the games' text, with no legality mask, over their plies."""
    if not len(games):
        return None
    device = next(decoder.parameters()).device
    batches = held_out_batches(games, decoder.architecture, 2048)
    nats = sum(float(objective(decoder, torch.from_numpy(rows).to(device, torch.int64))) for rows in batches)
    return nats / len(games.values)


class _Run:
    def __init__(
        self, corpus: Corpus, out: Path, preset: Preset, card: Json, device: torch.device, began: float
    ) -> None:
        self.corpus, self.out, self.preset, self.card, self.device = corpus, out, preset, card, device
        self.size = corpus.only(Split.TRAINING).size()
        if not self.size.games:
            under = "" if corpus.cap is None else f" with both players rated {corpus.cap} or less"
            raise InputError(f"{corpus.folder} has no training games{under}. Add games, or raise the cap.")
        self.validation = corpus.only(Split.VALIDATION).sample(preset.optimisation.held_out_games)
        self.objective = OBJECTIVES[card["objective"]]
        self.decoder = Decoder(preset.architecture, card["seed"]).to(device)
        self.optimiser, self.place = Optimiser(self.decoder, preset.optimisation), _Place()
        if (out / _RESUME_FILE).exists():
            tensors, facts = read_tensors(out / _RESUME_FILE)
            self.decoder.load_state_dict({name: tensors[name] for name in self.decoder.state_dict()})
            self.optimiser.load_state(tensors)
            self.place = _Place(**facts["place"])
        self.began = began - self.place.seconds

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        steps, minutes = self.card["steps"], self.card["minutes"]
        return float(self.place.step / steps if steps else min(1, self.place.seconds / 60 / minutes))

    def finish(self, progress: Progress) -> Training:
        place, settings, saved_at = self.place, self.preset.optimisation, self.place.seconds
        games = self.corpus.only(Split.TRAINING)
        batches = training_batches(games, self.preset.architecture, settings.batch_tokens, self.card["seed"])
        batches = itertools.islice(batches, place.step, None)
        progress("training", self.spent, 1)
        with _deferred_interrupt() as interrupted, _flushing_denormals():
            while self.spent < 1:
                self._step(next(batches))
                if self._is_time_to_validate():
                    self._validate()
                stopping = interrupted.is_set() or is_abandoned()
                if stopping or place.seconds > saved_at + _SECONDS_BETWEEN_SAVES:
                    tensors = self.decoder.state_dict() | self.optimiser.state()
                    write_tensors(self.out / _RESUME_FILE, tensors, {"place": asdict(place)})
                    saved_at = place.seconds
                if stopping:
                    raise KeyboardInterrupt
                progress("training", self.spent, 1)

        self.decoder.load_state_dict(read_tensors(self.out / MODEL_FILE)[0])
        test_games = self.corpus.only(Split.TEST).sample(settings.held_out_games)
        return Training(
            preset=self.preset.name,
            parameters=self.decoder.parameter_count,
            steps=place.step,
            best_step=place.best_step,
            games=self.size.games,
            passes=place.tokens / (self.size.plies * tokens_per_ply(games, self.preset)),
            test_nats_per_ply=nats_per_ply(self.decoder, test_games, self.objective),
            val_nats_per_ply=place.best_loss,
            seconds=time.perf_counter() - self.began,
        )

    def _step(self, batch: Ints) -> None:
        place, tokens, nats = self.place, int((batch[:, 1:] != PADDING).sum()), 0.0
        rows_per_pass = max(1, self.preset.optimisation.pass_tokens // (batch.shape[1] - 1))
        for rows in torch.from_numpy(batch).to(self.device, torch.int64).split(rows_per_pass):
            with mixed_precision(self.device):
                loss = self.objective(self.decoder, rows)
            (loss / tokens).backward()
            nats += loss.item()
        self._require_finite(nats)
        self.optimiser.step(self.optimiser.rate_share(place.step, self.spent))
        place.step, place.tokens, place.seconds = place.step + 1, place.tokens + tokens, self._clock()
        place.recent_nats, place.recent_tokens = place.recent_nats + nats, place.recent_tokens + tokens

    def _clock(self) -> float:
        return time.perf_counter() - self.began

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            kept = f" The weights of step {self.place.best_step} are in {self.out / MODEL_FILE}."
            raise DivergedError(
                f"The loss is {loss} at step {self.place.step}. Lower the learning rates."
                + (kept if self.place.best_step else "")
            )

    def _is_time_to_validate(self) -> bool:
        last = self.place.metrics[-1] if self.place.metrics else {"step": 0, "spent": 0}
        due = int(self.spent * _VALIDATIONS) > int(last["spent"] * _VALIDATIONS)
        return self.spent >= 1 or (
            due and self.place.step >= last["step"] + _FEWEST_STEPS_BETWEEN_VALIDATIONS
        )

    def _validate(self) -> None:
        place, loss = self.place, nats_per_ply(self.decoder, self.validation, self.objective)
        self._require_finite(loss or 0)
        if loss is None or place.best_loss is None or loss < place.best_loss:
            place.best_step, place.best_loss = place.step, loss
            save_checkpoint(self.out / MODEL_FILE, self.decoder, self.card | {"step": place.step})
        place.metrics.append(
            {
                "step": place.step,
                "spent": self.spent,
                "seconds": round(place.seconds, 2),
                "train_nats_per_token": place.recent_nats / place.recent_tokens,
                "val_nats_per_ply": loss,
            }
        )
        place.recent_nats, place.recent_tokens = 0, 0
        with replacing(self.out / METRICS_FILE) as draft:
            draft.write_text("".join(json.dumps(line) + "\n" for line in place.metrics), encoding="utf-8")


def tokens_per_ply(corpus: Corpus, preset: Preset) -> float:
    """How many tokens are predicted for a ply of these games, estimated from a sample of them."""
    sample = corpus.sample(2000)
    tokens = TOKENIZERS[preset.architecture.tokens].encode(sample)
    return (len(tokens.values) - len(tokens)) / len(sample.values)  # a game's first token is never predicted


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Let Ctrl-C wait for the end of a step, where the state is whole. A second one does not wait."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Gradients that decay through the recurrence become denormal, which some CPUs handle very slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
