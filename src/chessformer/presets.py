"""The sizes and training recipes that come with the package."""

import operator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from pgn_pipeline.errors import SettingError

BlockKind = Literal["attention", "recurrence", "mlp"]
Decoding = Literal["legal", "free"]
TemperaturePer = Literal["char", "move"]
_SHORTEST_CONTEXT, _CHARACTERS = 64, 32
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Immutable and checked. An unknown key is an error, since it is usually a typo."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump() | changes)


class Architecture(Settings):
    tokens: Literal["chars", "moves", "symbols"]
    style: Literal["gpt2", "lean"]  # layer norm and GELU; or RMS norm, squared ReLU and outputs from zero
    blocks: tuple[BlockKind, ...]
    width: PositiveInt
    hidden: PositiveInt  # of each MLP
    state: NonNegativeInt = 0  # of each recurrence
    heads: PositiveInt = 1
    bias: bool = False  # in norms and linear layers, as some of nanoGPT's checkpoints have
    context: PositiveInt | None = None  # learned positions; None is no limit
    vocabulary: PositiveInt | None = None  # of symbols, which are for other languages than chess
    # The default is not written out, so that a folder whose settings lack the key still resumes.
    move_head: Literal["chain", "joint"] = Field(default="chain", exclude_if=lambda head: head == "chain")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if (self.tokens == "moves") != (self.context is None):
            raise ValueError("chars and symbols need a context, and moves take none")
        if self.tokens == "chars" and (self.context or 0) < _SHORTEST_CONTEXT:
            raise ValueError(f"chars need a context of {_SHORTEST_CONTEXT} or more")
        if (self.tokens == "symbols") != (self.vocabulary is not None):
            raise ValueError("symbols need a vocabulary, and other tokens take none")
        if "recurrence" in self.blocks and (self.tokens != "moves" or not self.state):
            raise ValueError("a recurrence needs moves as tokens, and a state")
        if self.move_head == "joint" and self.tokens != "moves":
            raise ValueError("the joint move_head needs moves as tokens")
        return self

    @property
    def token_count(self) -> int:
        """Of characters, or of symbols and their separator."""
        return self.vocabulary + 1 if self.vocabulary else _CHARACTERS

    @property
    def fewest_parameters(self) -> int:
        """A lower bound, known without building the network."""
        inner = {"attention": self.width, "recurrence": self.state, "mlp": self.hidden}
        return self.width * (
            (self.context or 1) + (self.vocabulary or 0) + sum(2 * inner[kind] for kind in self.blocks)
        )

    def temperature_per(self, decoding: Decoding, asked: TemperaturePer | None) -> TemperaturePer:
        """What the temperature applies to: each token, unless something else that can be done is asked."""
        if self.tokens == "moves" and asked == "char":
            raise SettingError("This model's tokens are whole moves, so its temperature cannot be per char.")
        if self.tokens == "chars" and asked == "move" and decoding == "free":
            raise SettingError(
                "A character model's temperature can be per move only with legal decoding, "
                "because the illegal moves that it might write cannot be listed."
            )
        return asked or ("char" if self.tokens == "chars" else "move")


class Optimisation(Settings):
    steps: PositiveInt  # when no budget is given
    batch_tokens: PositiveInt  # in one optimiser step
    pass_tokens: PositiveInt = 4096  # in one forward pass on a CPU; a larger batch is accumulated
    warmup_steps: NonNegativeInt
    decay_share: Share  # of the budget, over which the rate falls in a line to zero
    rate: NonNegativeFloat  # AdamW's, wherever no rate below is set
    gate_rate: NonNegativeFloat | None = None
    table_rate: NonNegativeFloat | None = None
    muon_rate: NonNegativeFloat | None = None  # gives the blocks' matrices to Muon
    betas: tuple[Share, Share]
    weight_decay: NonNegativeFloat = 0
    clip: NonNegativeFloat | None = None
    mirrors: bool = Field(default=False, exclude_if=operator.not_)  # whether they tie the weights
    held_out_games: PositiveInt = 256  # of each split; the same in all presets, so that losses compare


class Preset(Settings):
    name: str
    architecture: Architecture
    optimisation: Optimisation

    @model_validator(mode="after")
    def _has_twins(self) -> Self:
        network = self.architecture
        is_uneven = network.state % 4 or network.hidden % 2 or network.width % (2 * network.heads)
        if self.optimisation.mirrors and (network.tokens != "moves" or is_uneven):
            raise SettingError(
                "Mirrors need a preset with moves as tokens, even widths, and a state that divides by 4."
            )
        return self


def transformer(layers: int, width: int, heads: int) -> Architecture:
    """The paper's network, at any size."""
    blocks: tuple[BlockKind, ...] = ("attention", "mlp")
    return Architecture(
        tokens="chars", style="gpt2", blocks=blocks * layers, width=width, hidden=4 * width, heads=heads,
        context=1023,
    )  # fmt: skip


def _recurrence(state: int, width: int, mlps: int, hidden: int) -> Architecture:
    mlp: tuple[BlockKind, ...] = ("mlp",)
    return Architecture(
        tokens="moves",
        style="lean",
        blocks=("recurrence", *mlp * mlps),
        width=width,
        hidden=hidden,
        state=state,
    )


_PAPERS = Optimisation(
    steps=100_000, batch_tokens=2 * 1023, pass_tokens=2 * 1023, warmup_steps=2000, decay_share=0, rate=3e-4,
    betas=(0.9, 0.95), weight_decay=0.1, clip=1,
)  # fmt: skip
_OURS = Optimisation(
    steps=2000, batch_tokens=2048, warmup_steps=10, decay_share=0.6, rate=0.004, gate_rate=0.2,
    table_rate=0.05, muon_rate=0.02, betas=(0.9, 0.99),
)  # fmt: skip

PRESETS = {
    name: Preset(name=name, architecture=architecture, optimisation=optimisation)
    for name, architecture, optimisation in [
        ("paper-50m", transformer(16, 512, 8), _PAPERS),
        (
            "paper-tiny",
            transformer(3, 96, 3),
            _PAPERS.changed(steps=18_000, batch_tokens=1023, warmup_steps=100, decay_share=0.6, rate=0.005),
        ),
        (
            "micro",
            _recurrence(256, 128, 0, 128),
            _OURS.changed(steps=200, warmup_steps=3, rate=0.012, gate_rate=0.4, betas=(0.8, 0.95)),
        ),
        ("tiny", _recurrence(512, 192, 1, 256), _OURS),
        (
            "small",
            _recurrence(640, 256, 3, 256),
            _OURS.changed(steps=25_000, batch_tokens=8192, weight_decay=0.03),
        ),
        (
            "fast-50m",
            _recurrence(2048, 768, 7, 3072),
            _OURS.changed(steps=100_000, batch_tokens=32_768, rate=0.002, muon_rate=0.01, weight_decay=0.03),
        ),
    ]
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise SettingError(f"There is no preset {name!r}. The presets are: {', '.join(PRESETS)}.")
    return PRESETS[name]
