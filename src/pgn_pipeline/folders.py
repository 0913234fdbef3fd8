"""Output folders that resume under the same settings, and refuse any others."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from pgn_pipeline.errors import FolderError, InputError
from pgn_pipeline.workers import stop_if_abandoned

Json = dict[str, Any]

# Parquet readers pass over names that begin with "_" or ".", so they can open a corpus as it is.
SETTINGS = "_settings.json"
_FOLDER_VERSION = 1


def cache_folder() -> Path:
    return platformdirs.user_cache_path("chess-transcendence")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which takes `path`'s name only once it is whole."""
    draft = path.with_name(f".draft-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path, newest_version: int | None = None, needs: str | None = None) -> Json:
    try:
        content: Json = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or make its folder again.") from error
    if newest_version is not None:
        require_version(path, content, newest_version)
    if needs and needs not in content:
        raise InputError(f"{path} is damaged (it lacks {needs}). Restore it, or make its folder again.")
    return content


def require_version(path: Path, content: object, newest: int) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} has no format version, so chess-transcendence did not write it.")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade chess-transcendence."
        )


def fingerprint(path: Path) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**24):  # large, so that a worker seldom waits for the GIL
            stop_if_abandoned()
            sha256.update(chunk)
    return sha256.hexdigest()


def digest(*parts: object) -> int:
    """A stable 63-bit number for these values, to seed a generator or name a file."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


@contextmanager
def claim(folder: Path, kind: str, settings: Mapping[str, Any]) -> Iterator[None]:
    """Hold a folder for work with these settings. It may be new, empty, or hold the same work."""
    wanted = json.loads(json.dumps({"format_version": _FOLDER_VERSION, "kind": kind, **settings}))
    if folder.is_dir() and not (folder / SETTINGS).exists() and _holds_work(folder):
        raise FolderError(f"{folder} already holds other files. Choose a new or empty folder.")
    with locked(folder):
        if _holds_work(folder):
            _require_same(folder, read_json(folder / SETTINGS, _FOLDER_VERSION), wanted)
        else:
            write_json(folder / SETTINGS, wanted)
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other runs out of it."""
    if folder.exists() and not folder.is_dir():
        raise FolderError(f"{folder} is a file. The output needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FolderError(f"Another run is writing to {folder}. Wait, or choose another folder.") from None
    try:
        yield
    finally:
        lock.release()


def _holds_work(folder: Path) -> bool:
    return any(
        _holds_work(path) if path.is_dir() else path.name != SETTINGS
        for path in folder.iterdir()
        if not path.name.startswith(".")
    )


def _require_same(folder: Path, found: Any, wanted: Any, key: str = "") -> None:
    if isinstance(found, dict) and isinstance(wanted, dict):
        for name in wanted | found:
            _require_same(folder, found.get(name), wanted.get(name), f"{key}.{name}".lstrip("."))
    elif found != wanted:
        raise FolderError(
            f"{folder} holds work made with other settings: {key} was {found!s:.200}, and is now "
            f"{wanted!s:.200}. Choose another folder, or delete this one."
        )
