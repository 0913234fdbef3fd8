"""Distillation: in the corpus's positions, the targets are a teacher's moves and not the players'."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from chessformer.decoder import Decoder
from chessformer.decoding.base import drawn, tempered
from chessformer.model import Model
from chessformer.objectives.base import Objective, read
from chessformer.presets import Architecture
from chessformer.temperature import require_temperature
from chessformer.tokenizers.base import PADDING
from pgn_pipeline.errors import SettingError


@dataclass(frozen=True)
class Distillation(Objective):
    """The temperature applies to each of the teacher's tokens, with no legality mask."""

    kind = "distil"
    teacher: Model
    temperature: float = 0.001
    source: Literal["distribution", "samples"] = "distribution"

    def __post_init__(self) -> None:
        require_temperature(self.temperature)

    def cap(self, games_cap: int | None) -> int | None:
        theirs = self.teacher.card.get("cap")
        return None if theirs is None or games_cap is None else int(max(theirs, games_cap))

    def check(self, architecture: Architecture) -> None:
        theirs = self.teacher.decoder.architecture
        if theirs.tokens != architecture.tokens or (theirs.context or 0) < (architecture.context or 0):
            raise SettingError(
                f"The teacher {self.teacher} has {theirs.tokens} as tokens. Its student needs a preset "
                "with the same, and with no longer a context."
            )

    def nats(self, decoder: Decoder, rows: Tensor, dice: Tensor) -> Tensor:
        teacher, student, inputs = self.teacher.decoder, decoder.tokenizer, rows[:, :-1]
        theirs, ours = read(teacher, inputs), read(decoder, inputs)
        chances = self._chances(teacher.tokenizer.logits(theirs))
        firsts = drawn(chances, dice[:, 1:, None])
        log_probs = student.logits(ours).float().log_softmax(2)
        first = log_probs.gather(2, firsts) if self.source == "samples" else chances * log_probs
        rest = student.rest_logits(ours, firsts).float().log_softmax(2)
        rest = rest * self._chances(teacher.tokenizer.rest_logits(theirs, firsts))
        # Play needs no capture or check marks, but the optimiser and DDP want a gradient for their weights.
        unused = 0 * student.nats(ours[:, :2], rows[:, 1:3])
        return unused - ((first.sum(2) + rest.sum(2)) * (rows[:, 1:] != PADDING)).sum()

    def _chances(self, logits: Tensor) -> Tensor:
        return tempered(logits.float().flatten(0, 1), self.temperature).view(logits.shape)
