"""Input files: finding them, and reading their bytes whether or not they are compressed."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard

from pgn_pipeline.errors import InputError

_SUFFIXES = (".pgn", ".pgn.zst")
_PLAIN_READ = 2**20
# The decompressor returns all that its input holds, which can be 32,768 times as much.
_ZSTD_READ = 2**13
_ZSTD_WINDOW = 2**31  # what `zstd --long=31` needs


class DamagedInputError(InputError):
    """A compressed file is cut short or corrupt. What came before the damage has been read."""


def find_inputs(paths: Iterable[Path | str]) -> list[Path]:
    """The files given, and the PGN files anywhere in the folders given, each once."""
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check its spelling.")
        if not path.is_file() and not path.is_dir():
            raise InputError(f"{path} is a pipe or a device. Save its games to a file first.")
        found = sorted(
            file for file in path.rglob("[!.]*") if file.name.lower().endswith(_SUFFIXES) and file.is_file()
        )
        if path.is_dir() and not found:
            raise InputError(f"{path} holds no files that end in {' or '.join(_SUFFIXES)}.")
        files += found or [path]
    if not files:
        raise InputError("Name at least one PGN file or folder.")
    return list({file.resolve(): file for file in files}.values())


def read_chunks(file: BinaryIO, path: Path) -> Iterator[bytes]:
    if path.suffix.lower() == ".zst":
        return _zstd_chunks(file, path)
    return iter(functools.partial(file.read, _PLAIN_READ), b"")


def _zstd_chunks(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """Frame by frame, since zstandard's readers either stop at the first or miss that the last is cut."""
    decompressor, frame = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW), None
    while data := file.read(_ZSTD_READ):
        while data:
            frame = frame or decompressor.decompressobj()
            try:
                yield frame.decompress(data)
            except zstandard.ZstdError as error:
                raise DamagedInputError(f"{path} is corrupt, or is not a zstd file ({error}).") from error
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame is not None:
        raise DamagedInputError(f"{path} is cut short: it ends in the middle of its compressed data.")
