"""Lichess's monthly dumps: where they are, and downloading them."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pgn_pipeline.errors import FolderError, SettingError
from pgn_pipeline.folders import fingerprint, locked
from pgn_pipeline.progress import Progress, silent
from pgn_pipeline.remote import DownloadError, RemoteFile

MIRROR_VARIABLE = "TRANSCEND_LICHESS_URL"
_DATABASE = "https://database.lichess.org/standard"
_MOST_LIST_BYTES = 2**20
_LISTED = re.compile(r"([0-9a-f]{64}) [ *]?(lichess_db_standard_rated_(\d{4}-\d\d)\.pgn\.zst)")


class Dump(NamedTuple):
    name: str
    url: str
    sha256: str


def find_dumps(months: Iterable[str]) -> list[Dump]:
    """Look months such as `2013-01` up in Lichess's list of checksums."""
    wanted = list(dict.fromkeys(months))
    for month in wanted:
        if not re.fullmatch(r"\d{4}-\d\d", month):
            raise SettingError(f"Write a month as YYYY-MM, such as 2013-01, not as {month!r}.")
    base = os.environ.get(MIRROR_VARIABLE, _DATABASE).rstrip("/")
    with io.BufferedReader(RemoteFile(f"{base}/sha256sums.txt")) as file:
        listing = file.read(_MOST_LIST_BYTES).decode(errors="replace")
    dumps = {month: Dump(name, f"{base}/{name}", sha256) for sha256, name, month in _LISTED.findall(listing)}
    if not dumps:
        raise DownloadError("The server's sha256sums.txt lists no dumps. Check the connection.")
    for month in wanted:
        if month not in dumps:
            raise SettingError(f"Lichess has no dump for {month}. It has {min(dumps)} to {max(dumps)}.")
    return [dumps[month] for month in wanted]


def download(months: Iterable[str], out: Path | str, *, progress: Progress = silent) -> list[Path]:
    """Fetch each month into `out`, going on from any earlier attempt, and check its SHA-256."""
    dumps, out = find_dumps(months), Path(out)
    with locked(out):
        return [_download(dump, out / dump.name, progress) for dump in dumps]


def _download(dump: Dump, path: Path, progress: Progress) -> Path:
    if path.exists():
        if fingerprint(path) != dump.sha256:
            raise FolderError(
                f"{path} is not the file that Lichess lists. If it is an unfinished download, "
                "add .part to its name to go on from it. Otherwise move it away."
            )
        return path
    part = path.with_name(f"{path.name}.part")
    with part.open("ab") as file, RemoteFile(dump.url, file.tell()) as remote:
        while chunk := remote.read(2**20):
            file.write(chunk)
            progress(dump.name, file.tell(), remote.known.size or 0)
    if fingerprint(part) != dump.sha256:
        part.unlink()
        raise DownloadError(
            f"{dump.name} arrived with the wrong SHA-256, and was deleted. Download it again."
        )
    return part.replace(path)
