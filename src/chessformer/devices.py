"""Where the network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from pgn_pipeline.errors import SettingError


def choose_device(name: str | None = None) -> torch.device:
    """The named device; or else CUDA, MPS or the CPU, whichever comes first."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingError(f"The device {name} cannot be used here. Try cpu, cuda or mps.") from error


def matmul_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is far slower than float32."""
    if device.type == "cpu":
        native = torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = native and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    else:
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16, enabled=matmul_dtype(device) == torch.bfloat16)


@contextmanager
def sharing_cores(tasks: int) -> Iterator[None]:
    """Divide torch's threads among tasks, whose own threads must start within this block."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // tasks))
    try:
        yield
    finally:
        torch.set_num_threads(before)
