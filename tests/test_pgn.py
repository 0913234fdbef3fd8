import io
import json
import random
import struct
from collections import Counter
from pathlib import Path

import chess.pgn
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from oracle import random_game, sans
from pgn_pipeline import filtering, reading
from pgn_pipeline.corpus import Corpus
from pgn_pipeline.errors import FolderError, InputError
from pgn_pipeline.export import Format, export, render
from pgn_pipeline.filtering import filter_games
from pgn_pipeline.reading import Block, scan
from pgn_pipeline.scanner.games import MOST_GAME_BYTES, Wanted
from toys import stopping_at

CASES = Path(__file__).parent / "cases" / "pgn"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
FIELDS = ("white_elo", "black_elo", "result", "moves")


def exported(corpus):
    return [json.loads(line) for line in export(corpus, "jsonl")]


def pgn(moves="1. e4 e5 1-0", **tags):
    tags = {"Event": "Test", "Result": moves.split()[-1]} | tags
    return "".join(f'[{name} "{value}"]\n' for name, value in tags.items()) + f"\n{moves}\n\n"


def many_games(count):
    return "".join(
        f"{chess.pgn.Game.from_board(random_game(seed, 30))}\n\n" for seed in range(count)
    ).encode()


def read(*pieces):
    """Scan text that arrives in these pieces."""
    games, skipped, unread = [], Counter(), b""
    for index, piece in enumerate(pieces, 1):
        scanned = scan(Block(unread + piece, final=index == len(pieces)), "test", Wanted())
        games += map(json.loads, render(scanned.games, Format.JSONL))
        skipped, unread = skipped + scanned.skipped, (unread + piece)[scanned.consumed :]
    return games, dict(skipped)


@pytest.mark.parametrize("name", EXPECTED)
def test_files_as_people_write_them(name, tmp_path):
    expected = EXPECTED[name]
    if "or_refused_naming" in expected:
        with pytest.raises(InputError, match=expected["or_refused_naming"]):
            filter_games([CASES / name], tmp_path)
        return
    corpus = filter_games([CASES / name], tmp_path)
    assert [{field: game[field] for field in FIELDS} for game in exported(corpus)] == expected["games"]
    assert corpus.manifest["skipped"] == expected["skipped"]
    assert corpus.manifest["read"] == len(expected["games"]) + sum(expected["skipped"].values())


@pytest.mark.parametrize(
    "name", ["lichess-modern-style.pgn", "comment-with-event-tag.pgn", "bom-in-the-middle.pgn"]
)
def test_text_cut_at_any_byte_reads_the_same(name):
    text = (CASES / name).read_bytes()[:1100]
    whole = read(text)
    assert whole[0]
    assert all(read(text[:cut], text[cut:]) == whole for cut in range(len(text)))


@given(st.integers(0, 2**32))
def test_mangled_text_reads_the_same_however_it_is_cut(seed):
    dice = random.Random(seed)
    for _ in range(10):
        text = bytearray(b"".join((CASES / name).read_bytes() for name in dice.sample(sorted(EXPECTED), 3)))
        for _ in range(dice.randrange(12)):
            at = dice.randrange(len(text))
            text[at : at + dice.randrange(20)] = dice.choices(
                b'{}()[]"\\;%\n\r 01-/.e*\xef\xc2\xe2\0', k=dice.randrange(3)
            )
        first, second = sorted(dice.sample(range(len(text)), 2))
        assert read(bytes(text[:first]), bytes(text[first:second]), bytes(text[second:])) == read(bytes(text))


@pytest.mark.parametrize("later_comment", ["", "{ [%clk 0:01:00] } "])
def test_an_unclosed_comment_costs_only_its_own_game(later_comment):
    games, skipped = read((pgn("1. d4 { oops d5 1-0") + pgn(f"1. c4 {later_comment}c5 0-1") + pgn()).encode())
    assert [game["moves"] for game in games] == [["c4", "c5"], ["e4", "e5"]]
    assert skipped == {"illegal_move": 1}


@pytest.mark.parametrize(
    ("ending", "last_moves"),
    [
        ("8.0-0-0 1-0", ["O-O-O"]),
        ("8.0-0 b5 1-0", ["O-O", "b5"]),
        ("8.a3 8...0-0-0 0-1", ["a3", "O-O-O"]),
        ("8.Ke1-g1 1-0", ["O-O"]),
        ("8.Kg1 1-0", None),
    ],
)
def test_castling_however_it_is_written(ending, last_moves):
    games, _ = read(pgn(f"1.e4 e5 2.Nf3 Nc6 3.Bc4 d6 4.d3 Bg4 5.Be3 Qd7 6.Nc3 h6 7.Qd2 a6 {ending}").encode())
    assert [game["moves"][14:] for game in games] == ([last_moves] if last_moves else [])


def test_a_game_past_the_size_limit_is_skipped_and_counted():
    huge = pgn("1. d4 " + "{ filler }\n" * (MOST_GAME_BYTES // 5) + "1-0")
    games, skipped = read((huge + pgn()).encode())
    assert ([game["moves"] for game in games], skipped) == ([["e4", "e5"]], {"too_long": 1})


@pytest.mark.parametrize(
    ("written", "rating"),
    [("-120", -120), ("1500?", 1500), ("1500.0", 1500), ("1,500", None), ("99999", None)],
)
def test_ratings(written, rating):
    assert read(pgn(WhiteElo=written).encode())[0][0]["white_elo"] == rating


def test_bounds_need_both_players_rated_and_within_them(tmp_path):
    pairs = [(1000, 1500), (999, 1200), (1200, 1501), ("?", 1200), (1300, 1300)]
    (tmp_path / "games.pgn").write_text(
        "".join(pgn(WhiteElo=white, BlackElo=black) for white, black in pairs)
    )
    corpus = filter_games([tmp_path / "games.pgn"], tmp_path / "bounded", min_elo=1000, max_elo=1500)
    assert [game["white_elo"] for game in exported(corpus)] == [1000, 1300]
    assert corpus.manifest["skipped"] == {"rating": 3}
    everything = filter_games([tmp_path / "games.pgn"], tmp_path / "all")
    assert [game["white_elo"] for game in exported(everything.capped(1300))] == [999, 1300]


def test_exported_pgn_reads_back_here_and_in_python_chess(tmp_path):
    names = {"White": 'A \\"B\\" \\\\ Ç', "Black": "=1+1", "UTCDate": "2020.01.02", "TimeControl": "60+0"}
    (tmp_path / "games.pgn").write_bytes(pgn(**names).encode() + many_games(5))
    first = filter_games([tmp_path / "games.pgn"], tmp_path / "first")
    text = "".join(export(first, "pgn"))
    assert exported(first)[0]["white"] == 'A "B" \\ Ç'
    stream = io.StringIO(text)
    for game, again in zip(exported(first), read(text.encode())[0], strict=True):
        assert sans(chess.pgn.read_game(stream).end().board()) == game["moves"]
        assert all(
            again[field] == game[field] for field in (*FIELDS, "white", "black", "date", "time_control")
        )
    assert next(export(first, "text")) == ";1.e4 e5\n"
    assert pq.read_table(first.folder).num_rows == 6


def packed_like_lichess(text, frame_bytes=3000):
    frames = (zstandard.compress(text[at : at + frame_bytes]) for at in range(0, len(text), frame_bytes))
    return b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)


def test_a_cut_zstd_file_is_refused_until_partial_accepts_it(tmp_path):
    text = many_games(60)
    (tmp_path / "whole.pgn.zst").write_bytes(packed_like_lichess(text))
    (tmp_path / "cut.pgn.zst").write_bytes(packed_like_lichess(text)[:-40])
    whole = [
        game["moves"] for game in exported(filter_games([tmp_path / "whole.pgn.zst"], tmp_path / "whole"))
    ]
    assert whole == [game["moves"] for game in read(text)[0]]
    for _ in range(2):
        with pytest.raises(InputError, match=r"cut short.*--partial"):
            filter_games([tmp_path / "cut.pgn.zst"], tmp_path / "cut")
        kept = [
            game["moves"]
            for game in exported(filter_games([tmp_path / "cut.pgn.zst"], tmp_path / "cut", partial=True))
        ]
        assert 40 < len(kept) < 60
        assert kept == whole[: len(kept)]


def test_an_interrupted_filter_is_no_corpus_and_resumes_to_the_same_one(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(filtering, "_SHARD_GAMES", 30)
    source = tmp_path / "games.pgn.zst"
    source.write_bytes(packed_like_lichess(many_games(300), 500))
    with pytest.raises(KeyboardInterrupt):
        filter_games([source], tmp_path / "broken", progress=stopping_at(0.6))
    assert list((tmp_path / "broken").glob("*.parquet"))
    with pytest.raises(InputError, match="unfinished"):
        Corpus.open(tmp_path / "broken")
    resumed, unbroken = (filter_games([source], tmp_path / name) for name in ("broken", "unbroken"))
    assert pa.concat_tables(resumed.tables()) == pa.concat_tables(unbroken.tables())
    assert resumed.manifest == unbroken.manifest


def test_changed_input_or_settings_never_meet_an_old_corpus(tmp_path):
    source = tmp_path / "games.pgn"
    source.write_text(pgn(WhiteElo=900, BlackElo=900))
    with pytest.raises(InputError, match="1 for rating"):
        filter_games([source], tmp_path / "out", max_elo=800)
    filter_games([source], tmp_path / "out", max_elo=1000)
    with pytest.raises(FolderError, match="max_elo was 1000"):
        filter_games([source], tmp_path / "out", max_elo=1200)
    source.write_text(pgn(WhiteElo=901, BlackElo=900))
    with pytest.raises(FolderError, match="sources"):
        filter_games([source], tmp_path / "out", max_elo=1000)
    with pytest.raises(FolderError, match="other files"):
        filter_games([source], tmp_path)


@pytest.mark.parametrize(
    ("name", "content"), [("a.pgn", b""), ("a.pgn", b"name,elo\nx,1\n"), ("a.zst", b"plain")]
)
def test_a_file_without_games_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        filter_games([tmp_path / name], tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "games", "under_1300"), [("2013-dump", 250_000, 4184), ("rapid-2014-2022", 70_394, 14_090)]
)
def test_real_files_give_their_published_counts_and_python_chess_moves(
    shared, tmp_path, name, games, under_1300
):
    path = shared / "data" / "lichess" / f"{name}.pgn.zst"
    corpus = filter_games([path], tmp_path)
    assert (corpus.manifest["kept"], corpus.capped(1300).size().games) == (games, under_1300)
    with zstandard.open(path, "rt") as file:
        for line, _ in zip(export(corpus, "jsonl"), range(200), strict=False):
            assert json.loads(line)["moves"] == sans(chess.pgn.read_game(file).end().board())
