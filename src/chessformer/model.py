"""A trained model, ready to be asked about games."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from chessformer.checkpoints import checkpoint_file, load_checkpoint
from chessformer.decoder import Decoder
from chessformer.decoding import Sampling, tempered
from chessformer.devices import choose_device
from chessformer.presets import Decoding, TemperaturePer
from chessformer.scoring.base import Scorer
from chessformer.scoring.chars import CharScorer
from chessformer.scoring.moves import MoveScorer
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json, fingerprint
from pgn_pipeline.rules.jit import Floats
from pgn_pipeline.rules.live import PLY_LIMIT, Turns
from pgn_pipeline.rules.sequences import Games

_CACHE_BYTES = 2**32
_MOST_SLOTS = 512


@dataclass(frozen=True)
class Model:
    decoder: Decoder
    card: Json  # how it was trained
    fingerprint: str
    name: str = "model"

    @classmethod
    def load(cls, path: Path | str, device: str | None = None) -> Self:
        """From a checkpoint, or from the folder that `train` wrote."""
        file = checkpoint_file(Path(path))
        decoder, card = load_checkpoint(file)
        if decoder.architecture.tokens == "symbols":
            raise InputError(f"{path} cannot play: it was trained on symbols, and not on games' text.")
        if not card.get("plays", True):
            raise InputError(
                f"{path} cannot play: the objective {card.get('objective')} does not teach a model what "
                "follows the moves so far. Train one with next-token, teacherless or distil."
            )
        return cls(
            decoder.requires_grad_(False).to(choose_device(device)), card, fingerprint(file)[:16], str(path)
        )

    def __str__(self) -> str:
        return self.name

    @property
    def games_in_all(self) -> int:
        """As many as keep the attention cache within its budget, were each to fill the context."""
        shape, device = self.decoder.architecture, next(self.decoder.parameters()).device
        per_game = shape.blocks.count("attention") * 2 * shape.width * (shape.context or PLY_LIMIT) * 4
        on_gpu = torch.cuda.get_device_properties(device).total_memory // 2 if device.type == "cuda" else 0
        return max(1, (on_gpu or _CACHE_BYTES) // max(1, per_game))

    @property
    def games_at_once(self) -> int:
        """For one scorer, so that the budget holds two."""
        return max(1, min(_MOST_SLOTS, self.games_in_all // 2))

    def scorer(self, slots: int) -> Scorer:
        return (CharScorer if self.decoder.architecture.tokens == "chars" else MoveScorer)(
            self.decoder, slots
        )

    def sampling(
        self, temperature: float, decoding: Decoding = "legal", per: TemperaturePer | None = None
    ) -> Sampling:
        """The sampling rule for this model. Temperature applies to each token unless `per` says otherwise."""
        return Sampling(temperature, decoding, self.decoder.architecture.temperature_per(decoding, per))

    def move_probabilities(self, moves: str = "", temperature: float = 1) -> dict[str, float]:
        """The chance of each legal move after `moves`, such as `e4 e5 Nf3`, most likely first."""
        turns = Turns.still_going_after([moves])
        chances = tempered(self.scorer(1).move_log_probs(turns), temperature)[0].tolist()
        names = [text.tobytes().rstrip(b"\0").decode() for text in turns.legal_san()[0]]
        return dict(sorted(zip(names, chances, strict=True), key=lambda pair: -pair[1]))

    def hidden_states(self, games: Games | Sequence[str]) -> Floats:
        """The last layer's state after each of these games, a row each."""
        games = games if not isinstance(games, Sequence) else Turns.after(games).history()
        scorer, rows = self.scorer(min(len(games), self.games_at_once)), np.arange(len(games))
        batches = np.split(rows, rows[:: self.games_at_once][1:])
        return np.concatenate(
            [scorer.hidden(Turns.following(games.take(batch))).cpu().numpy() for batch in batches]
        )


_in_use = WeakValueDictionary[tuple[object, ...], Model]()


def shared_model(path: Path | str, device: str | None) -> Model:
    """So that players of one file hold its weights once."""
    file = checkpoint_file(Path(path)).resolve()
    key = str(path), file, file.stat().st_mtime_ns, device
    return _in_use.get(key) or _in_use.setdefault(key, Model.load(path, device))
