"""Downloads and streams, from a server on this machine that misbehaves on request."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pgn_pipeline import collecting, reading, remote, unpacking
from pgn_pipeline.errors import FolderError, SettingError
from pgn_pipeline.filtering import filter_games
from pgn_pipeline.lichess import MIRROR_VARIABLE, download
from pgn_pipeline.remote import DownloadError
from samples import many_games, packed_like_lichess
from transcendence.recipe import load_recipe

NAME = "lichess_db_standard_rated_2013-01.pgn.zst"


class Lichess(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/sha256sums.txt":
            return self.answer(200, f"{server.sha256}  {NAME}\n".encode())
        if not self.path.startswith(f"/{NAME}"):
            return self.answer(404, b"")
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(asked)
        if server.busy:
            server.busy -= 1
            return self.answer(503, b"")
        if not (asked and server.honours_ranges):
            return self.answer(200, server.dump, next(server.drops, None))
        if asked >= len(server.dump):
            return self.answer(416, b"")
        span = f"bytes {asked}-{len(server.dump) - 1}/{len(server.dump)}"
        return self.answer(206, server.dump[asked:], next(server.drops, None), {"Content-Range": span})

    def answer(self, status, body, drop_after=None, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "ETag": self.server.etag, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[:drop_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Lichess) as server:
        server.dump, server.etag = packed_like_lichess(many_games(300)), "first"
        server.sha256, server.url = (
            hashlib.sha256(server.dump).hexdigest(),
            f"http://127.0.0.1:{server.server_port}",
        )
        server.drops, server.honours_ranges, server.busy, server.asked = iter([]), True, 0, []
        monkeypatch.setenv(MIRROR_VARIABLE, server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(remote, "RETRY_SECONDS", (0, 0))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_outlasts_dropped_connections(server, tmp_path, honours_ranges):
    server.drops, server.honours_ranges, server.busy = iter([1000, 2000, 0, 3000, 4000]), honours_ranges, 1
    [path] = download(["2013-01"], tmp_path)
    assert path.read_bytes() == server.dump
    assert server.asked[:4] == [0, 0, 1000, 3000 if honours_ranges else 2000]
    requests = len(server.asked)
    assert download(["2013-01"], tmp_path) == [path] and len(server.asked) == requests


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_failed_download_goes_on_from_its_part(server, tmp_path, honours_ranges):
    server.drops, server.honours_ranges = iter([5000, 0, 0]), honours_ranges
    with pytest.raises(DownloadError, match="same command"):
        download(["2013-01"], tmp_path)
    assert not (tmp_path / NAME).exists()
    assert download(["2013-01"], tmp_path)[0].read_bytes() == server.dump
    assert server.asked[-1] == 5000


def test_a_whole_part_needs_only_its_check(server, tmp_path):
    (tmp_path / f"{NAME}.part").write_bytes(server.dump)
    assert download(["2013-01"], tmp_path)[0].read_bytes() == server.dump


def test_a_wrong_file_never_takes_the_name_and_a_users_file_is_never_replaced(server, tmp_path):
    server.dump = server.dump[::-1]
    with pytest.raises(DownloadError, match="wrong SHA-256"):
        download(["2013-01"], tmp_path)
    assert not list(tmp_path.glob("lichess*"))
    (tmp_path / NAME).write_text("mine")
    with pytest.raises(FolderError, match="not the file that Lichess lists"):
        download(["2013-01"], tmp_path)
    assert (tmp_path / NAME).read_text() == "mine"


@pytest.mark.parametrize(("month", "message"), [("2012-12", "It has 2013-01 to 2013-01"), ("jan", "YYYY-MM")])
def test_a_month_that_is_not_there(server, tmp_path, month, message):
    with pytest.raises(SettingError, match=message):
        download([month], tmp_path)


def test_a_broken_stream_resumes_at_a_frame_and_gives_the_files_corpus(server, tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "CHUNK_BYTES", 700)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(collecting, "SHARD_GAMES", 25)
    server.drops = iter([None, len(server.dump) - 500, 0, 0])
    with pytest.raises(DownloadError):
        filter_games(["2013-01"], tmp_path / "streamed")
    streamed = filter_games(["2013-01"], tmp_path / "streamed")
    assert server.asked[-1] > 0
    local = filter_games(download(["2013-01"], tmp_path / "dumps"), tmp_path / "local")
    assert streamed.manifest == local.manifest and local.manifest["kept"] == 300


def test_a_stream_stops_at_its_limit_and_keeps_no_secret(server, tmp_path):
    server.dump *= 3000
    shares = []
    corpus = filter_games(
        [f"{server.url}/{NAME}?token=secret"], tmp_path, limit=10, progress=lambda *at: shares.append(at)
    )
    assert corpus.manifest["kept"] == 10 and len(shares) == 2
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_streamed_month_is_checked(server, tmp_path):
    server.dump = packed_like_lichess(many_games(30))
    with pytest.raises(DownloadError, match="wrong SHA-256"):
        filter_games(["2013-01"], tmp_path)


def test_a_changed_or_missing_address(server, tmp_path):
    filter_games([f"{server.url}/{NAME}"], tmp_path)
    server.etag = "second"
    with pytest.raises(FolderError, match="other settings"):
        filter_games([f"{server.url}/{NAME}"], tmp_path)
    with pytest.raises(DownloadError, match="404"):
        filter_games([f"{server.url}/other.pgn"], tmp_path)


def test_a_recipe_names_months_and_addresses(tmp_path):
    (tmp_path / "mine.toml").write_text(
        '[data]\ncaps = [1200]\npaths = ["2013-01", "https://example.org/a", "b.pgn"]'
    )
    assert load_recipe(tmp_path / "mine.toml").data.paths == [
        "2013-01",
        "https://example.org/a",
        str(tmp_path / "b.pgn"),
    ]
