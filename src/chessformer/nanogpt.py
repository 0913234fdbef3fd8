"""The `.pt` checkpoints of the paper and of Karvonen's chess GPT, which both have nanoGPT's layout."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chessformer.presets import Architecture, transformer
from chessformer.tokenizers.chars import ALPHABET
from pgn_pipeline.errors import InputError
from pgn_pipeline.folders import Json

_OUTSIDE_BLOCKS = {"wte": "tokenizer.characters", "wpe": "tokenizer.positions", "ln_f": "norm"}
_WITHIN_A_LAYER = {  # theirs: (0 for our attention block or 1 for our MLP, ours)
    "ln_1": (0, "norm"),
    "attn.c_attn": (0, "qkv"),
    "attn.c_proj": (0, "out"),
    "ln_2": (1, "norm"),
    "mlp.c_fc": (1, "up"),
    "mlp.c_proj": (1, "down"),
}
_KEY = re.compile(r"transformer\.(?:h\.(\d+)\.)?(.+)\.(weight|bias)")
_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.)+")  # torch.compile's and DDP's


def read_nanogpt(path: Path) -> tuple[Architecture, dict[str, Tensor], Json]:
    """Its architecture, its weights under our names, and a card."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds Python objects other than tensors and plain values, and loading those could run "
            "code. If you trust it, save a copy with only its `model`, `model_args` and `config`."
        ) from error
    except (RuntimeError, OSError, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a checkpoint, or is damaged ({error!s:.200}).") from error
    try:
        return _translate(path, saved)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path} lacks the layout of the paper's checkpoints, a dictionary of `model` and `model_args` "
            f"({error!r:.200})."
        ) from error


def _translate(path: Path, saved: dict[str, Any]) -> tuple[Architecture, dict[str, Tensor], Json]:
    shape, config = saved["model_args"], saved.get("config") or {}
    theirs = {_WRAPPERS.sub("", key): tensor for key, tensor in saved["model"].items()}
    characters = theirs["transformer.wte.weight"]
    # The paper's code records this in its settings. Karvonen's has it only in names.
    names = f"{path.name} {config.get('dataset')} {config.get('wandb_run_name')} {config.get('out_dir')}"
    if config.get("elo_condition") or config.get("win_condition") or "with_results" in names:
        raise InputError(
            f"{path} was trained with ratings or results in its prompt, so it would misread plain move text. "
            "Use a checkpoint that was trained without them."
        )
    if len(characters) != len(ALPHABET):
        raise InputError(f"{path} has {len(characters):,} tokens, and not the paper's 32 characters.")
    if not torch.equal(theirs.pop("lm_head.weight", characters), characters):
        raise InputError(f"{path} has output weights of its own, where the paper's are tied to the input's.")

    ours = {}
    for key, tensor in theirs.items():
        layer, part, kind = _KEY.fullmatch(key).groups()  # type: ignore[union-attr]
        if layer is None:
            ours[f"{_OUTSIDE_BLOCKS[part]}.{kind}"] = tensor
        elif part != "attn":  # a stored causal mask
            block, name = _WITHIN_A_LAYER[part]
            ours[f"blocks.{2 * int(layer) + block}.{name}.{kind}"] = tensor
    layers = sum(key.endswith("qkv.weight") for key in ours)
    if layers != shape["n_layer"]:
        raise ValueError(f"{layers} of {shape['n_layer']} layers")
    architecture = transformer(layers, shape["n_embd"], shape["n_head"]).changed(
        context=shape["block_size"], bias="norm.bias" in ours
    )
    return architecture, ours, {"origin": "nanoGPT", "step": int(saved.get("iter_num", 0))}
