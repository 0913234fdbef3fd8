import io
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import chess.pgn
import platformdirs
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oracle import random_game, sans
from pgn_pipeline.errors import InputError
from pgn_pipeline.export import Format, export, render
from pgn_pipeline.filtering import filter_games
from pgn_pipeline.reading import Block, scan
from pgn_pipeline.scanner.games import MOST_GAME_BYTES, SkipReason, Wanted
from samples import exported, many_games, pgn

CASES = Path(__file__).parent / "cases" / "pgn"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
EVERYTHING = Wanted()
FIELDS = ("white_elo", "black_elo", "result", "moves")


def read(*pieces, wanted=EVERYTHING):
    """Scan text that arrives in these pieces."""
    games, skipped, unread = [], Counter(), b""
    discarding = False
    for index, piece in enumerate(pieces, 1):
        scanned, (_, unread, _, discarding) = scan(
            Block([unread, piece], index == len(pieces), discarding), "test", wanted
        )
        games += map(json.loads, render(scanned.games, Format.JSONL))
        skipped.update(SkipReason(code).name.lower() for code in scanned.reasons if code)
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


def test_mangled_text_reads_the_same_however_it_is_cut_and_stays_in_bounds():
    """In a process of its own, since bounds checks must be on when the kernels are compiled."""
    cache = Path(platformdirs.user_cache_dir("chess-transcendence"), "bounds-checked")
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz.py"), "--cases", "1500"], env=checked, check=True
    )


@pytest.mark.parametrize("name", [name for name in EXPECTED if "or_refused_naming" not in EXPECTED[name]])
def test_passing_over_unwanted_games_finds_the_same_games(name):
    text, cap = (CASES / name).read_bytes(), 1700
    everything, skipped = read(text)
    capped, skipped_with_cap = read(text, wanted=Wanted(max_elo=cap, rated_only=True))
    assert capped == [g for g in everything if max(g["white_elo"] or 9999, g["black_elo"] or 9999) <= cap]
    assert len(capped) + sum(skipped_with_cap.values()) == len(everything) + sum(skipped.values())


@given(st.integers(0, 2**32))
def test_faults_in_combination(seed):
    dice = random.Random(seed)
    boards = [random_game(dice.random(), dice.randrange(1, 200)) for _ in range(4)]
    text = "".join(untidy(board, dice) for board in boards).replace("\n", dice.choice(["\n", "\r\n", "\r"]))
    for wanted in (EVERYTHING, Wanted(min_elo=1000, rated_only=True)):
        games, skipped = read(("Club evening\n" + text + pgn(WhiteElo=900)).encode(), wanted=wanted)
        assert [(game["moves"], game["white_elo"]) for game in games[:4]] == [
            (sans(board), 1234) for board in boards
        ]
        assert len(games) + skipped.get("rating", 0) == 5 and skipped.keys() <= {"rating"}


def untidy(board, dice):
    asides = [" ", " ", " ", "\n", " $14 ", "!? ", " { 1-0 (\n\n[Event \"x\"]\n; } ",
              "{[%clk 0:01:00]}", " ; 0-1 {\n", " (1... a5 { ) } (2. h4 *) 1-0) ",
              "\n% {\n", "\u00a0"]  # fmt: skip
    replayed, words = chess.Board(), []
    for move in board.move_stack:
        number = f"{replayed.fullmove_number}{'.' if replayed.turn else dice.choice(['...', '. ...'])}"
        word = dice.choice([replayed.san, replayed.lan, replayed.uci])(move)
        for old, new in dice.sample([("O", "0"), ("=", ""), ("+", ""), ("#", "++")], 2):
            word = word.replace(old, new)
        word += dice.choice(["e.p.", " e.p.", ""]) if replayed.is_en_passant(move) else ""
        words += [dice.choice(["", number, number + " "]), word, dice.choice(asides)]
        replayed.push(move)
    tags = [
        '[Event "A "B" \\"]',
        '[WHITEELO " 1234"]',
        '[BlackElo "1234" ]',
        '[Result "½-½"]',
        '[White "\\"x\\" ]"]',
    ]
    header = dice.choice(["", "\ufeff"]) + "".join(tag + dice.choice(["\n", "\n\n", " \n"]) for tag in tags)
    return header + "".join(words) + dice.choice([" 1/2-1/2", " ½-½", ""]) + dice.choice(["\n", "\n\n \n"])


@pytest.mark.parametrize(
    "later", ["1. c4 c5", "1. c4 { [%clk 0:01:00] } c5", "{ intro } 1. c4 c5", "c4 c5 { x }", "c4 c5"]
)
def test_an_unclosed_comment_costs_only_its_own_game(later):
    games, skipped = read((pgn("1. d4 d5 { oops 1-0") + pgn(f"{later} 0-1") * 2).encode())
    assert ([game["moves"] for game in games], skipped) == ([["c4", "c5"]] * 2, {"illegal_move": 1})


@pytest.mark.parametrize(
    ("text", "kept", "skipped"),
    [
        ('[Event "a"]\n[Variant "Atomic"]\n{note}\n[White "b"]\n\n1. d4 1-0', [], "variant"),
        ('[Variant "Atomic"]\n[Opening "a,\nb"]\n[White "b"]\n\n1. d4 1-0', [], "variant"),
        ('[Event "a"]\n[Variant Atomic]\n\n1. d4 1-0', [], "variant"),
        ("[Event \u201ca\u201d]\n[WhiteTitle \u201cBOT\u201d]\n\n1. d4 1-0", [], "bot"),
        ('[Result "1-0"]\n\n1. d4 0 - 1', [], "conflicting_result"),
        ('[Result "1-0"]\n\n1. d4 1/2', [], "conflicting_result"),
        ('[Result "1-0"]\n\n1. d4 \udcbd-\udcbd', [], "conflicting_result"),  # in Latin-1
        ('[Event "a"]\n\n1. d4 0000 1-0', [], "illegal_move"),
        ('[Event "a"]\n\n1. d4 { see {Smith} 1-0 in 1990 } d5 1-0', [], "illegal_move"),
        ('[Event "a"]\n\n1. e4 e5\n\n1. d4 d5 0-1', ["e4 e5", "d4 d5"], None),
        ('[Event "a"]\n\n1. d4\n\ufeff% joined', ["d4"], None),
        ('[Event "a"]\n\n1. d4 1-0 {resigns', ["d4"], None),
        ("1. d4 games of my club", [], None),
    ],
)
def test_odd_text_makes_no_wrong_game_and_spares_the_next(text, kept, skipped):
    games, reasons = read(
        f"{text}\n\n{pgn('{ intro } 1. c4 1-0', White='next')}".encode(errors="surrogateescape")
    )
    assert [" ".join(game["moves"]) for game in games] == [*kept, "c4"]
    assert (games[-1]["white"], reasons) == ("next", {skipped: 1} if skipped else {})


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


@pytest.mark.parametrize(
    "huge",
    [
        pgn("1. d4 " + "{ filler }\n" * (MOST_GAME_BYTES // 5) + "1-0"),
        pgn("{" + " " * MOST_GAME_BYTES + "}\n1. d4 1-0"),
        pgn("1. d4 1-0", Annotator="x" * MOST_GAME_BYTES, White="y"),
        pgn("1. d4 " + "(" * MOST_GAME_BYTES + " 1-0"),
    ],
    ids=["comments", "one comment", "a tag", "nesting"],
)
def test_a_game_past_the_size_limit_is_skipped_whole_and_counted(huge):
    text = (huge + pgn()).encode()
    for cut in (MOST_GAME_BYTES - 1, MOST_GAME_BYTES + 5, len(huge) - 1, len(huge) + 3, len(text)):
        games, skipped = read(text[:cut], text[cut:])
        assert ([game["moves"] for game in games], skipped) == ([["e4", "e5"]], {"too_long": 1})


def test_a_long_tag_is_cut():
    assert read(pgn(White="x" * 1000).encode())[0][0]["white"] == "x" * 255


@pytest.mark.parametrize(
    ("written", "rating"),
    [("-120", -120), ("1500?", 1500), ("1500.0", 1500), ("1,500", None), ("99999", None)],
)
def test_ratings(written, rating):
    assert read(pgn(WhiteElo=written).encode())[0][0]["white_elo"] == rating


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
