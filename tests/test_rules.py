import random

import chess
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.translation import position_of
from oracle import code, move_of, random_game, sans, stored, words
from pgn_pipeline.errors import InputError
from pgn_pipeline.rules.endings import Ending
from pgn_pipeline.rules.legality import legal_moves
from pgn_pipeline.rules.live import LiveGames, Turns
from pgn_pipeline.rules.moves import IDENTITY, NO_MOVE, capture_of, check_of, piece_of
from pgn_pipeline.rules.position import load, play
from pgn_pipeline.rules.sequences import Ragged, movetext, replay

# The Chess Programming Wiki's perft results.
PERFT = {
    chess.STARTING_FEN: (5, 4_865_609),
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1": (5, 193_690_690),
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1": (6, 11_030_083),
    "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1": (5, 15_833_292),
    "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8": (4, 2_103_487),
    "r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - - 0 10": (4, 3_894_594),
    "R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1": (1, 218),
}
SLOT = np.array([0])
seeds = st.integers(0, 2**32)


@numba.njit
def perft(position, depth, scratch):
    count = legal_moves(position, -1, scratch[depth])
    if depth == 1:
        return count
    total = 0
    for index in range(count):
        total += perft(play(position, np.int64(scratch[depth, index])), depth - 1, scratch)
    return total


@pytest.mark.parametrize("fen", PERFT)
def test_perft(fen):
    depth, leaves = PERFT[fen]
    assert perft(position_of(chess.Board(fen)), depth, np.zeros((8, 218), np.int32)) == leaves


def expected_ending(board, ply_limit):
    for ended, ending in [
        (board.is_checkmate(), Ending.CHECKMATE),
        (board.is_stalemate(), Ending.STALEMATE),
        (board.is_insufficient_material(), Ending.INSUFFICIENT_MATERIAL),
        (board.is_fifty_moves(), Ending.FIFTY_MOVES),
        (board.is_repetition(3), Ending.REPETITION),
        (len(board.move_stack) >= ply_limit, Ending.MOVE_LIMIT),
    ]:
        if ended:
            return ending
    return Ending.NONE


def walk(board, seed, ply_limit):
    """Play at random on both boards, yielding each position before the end."""
    dice, games = random.Random(seed), LiveGames(1, ply_limit, position_of(board))
    while True:
        assert load(games.positions[0]) == position_of(board)
        assert games.endings[0] == expected_ending(board, ply_limit), board.fen()
        if games.endings[0]:
            return
        yield Turns(games, SLOT)
        board.push(dice.choice(list(board.legal_moves)))
        games.push(SLOT, np.array([code(board.peek())]))


def read_all(turns, texts):
    return turns[np.zeros(len(texts), int)].read(words(texts)) & IDENTITY


@given(st.sampled_from(list(PERFT)), seeds)
def test_legal_moves_and_san_match_python_chess(fen, seed):
    board = chess.Board(fen)
    for turns in walk(board, seed, 60):
        moves = [move_of(move) for move in turns.legal_moves()[0]]
        assert sorted(moves, key=code) == sorted(board.legal_moves, key=code)
        written = [text.tobytes().rstrip(b"\0").decode() for text in turns.legal_san()[0]]
        assert written == [board.san(move).rstrip("+#") for move in moves]
        for notation in (board.san, board.lan, board.uci):
            assert read_all(turns, [notation(move) for move in moves]).tolist() == list(map(code, moves))


@given(st.sampled_from(list(PERFT)), seeds)
def test_text_that_names_no_single_legal_move_is_refused(fen, seed):
    board, dice = chess.Board(fen), random.Random(seed)
    for turns in walk(board, seed, 30):
        texts = [
            dice.choice(["", "N", "B", "R", "Q", "K"])
            + dice.choice(["", "", dice.choice("abcdefgh")])
            + dice.choice(chess.SQUARE_NAMES)
            + dice.choice(["", "", "", "=Q", "=K"])
            for _ in range(100)
        ]
        for text, move in zip(texts, read_all(turns, texts), strict=True):
            try:
                expected = code(board.parse_san(text))
            except ValueError:
                expected = NO_MOVE
            assert move == expected, (board.fen(), text)


def test_random_games_end_as_python_chess_says_in_every_way():
    starts = [chess.STARTING_FEN, "7k/8/5K2/8/8/8/8/6Q1 w - - 0 1", "k7/p7/P7/8/8/7p/7P/7K w - - 0 1",
              "4k3/2b5/8/8/8/8/2N2B2/4K3 w - - 0 1"]  # fmt: skip
    seen = set()
    for seed in range(120):
        board = chess.Board(starts[seed % len(starts)])
        for _ in walk(board, seed, 150):
            pass
        seen.add(expected_ending(board, 150))
    assert seen == set(Ending) - {Ending.NONE, Ending.FORFEIT}


@pytest.mark.parametrize(
    ("opening", "ending"),
    [
        ("e4 Nf6 Nf3 Ng8 Ng1 Nf6 Nf3 Ng8 Ng1", Ending.REPETITION),  # nothing can take e4 in passing
        ("e4 a6 e5 d5 Nf3 Nc6 Ng1 Nb8 Nf3 Nc6 Ng1 Nb8", Ending.NONE),  # exd6 was possible only at first
        ("e4 e5 Ke2 Ke7 Ke1 Ke8 Ke2 Ke7 Ke1 Ke8", Ending.NONE),  # so was castling
    ],
)
def test_repetition_counts_rights_as_part_of_the_position(opening, ending):
    assert Turns.after([opening]).games.endings[0] == ending


@pytest.mark.parametrize("move", [NO_MOVE, -1, code(chess.Move.from_uci("e2e5")), 2**15 - 1])
def test_an_illegal_move_forfeits(move):
    games = LiveGames(1)
    games.push(SLOT, np.array([move]))
    assert (games.endings[0], games.plies[0]) == (Ending.FORFEIT, 0)


@given(seeds)
def test_whole_games_are_written_as_python_chess_writes_them(seed):
    boards = [random_game(seed, 250), random_game(seed + 1, 0), random_game(seed + 2, 7)]
    games = replay(stored(boards))
    assert [text.tobytes().decode() for text in movetext(games, spaced=True)] == [
        chess.Board().variation_san(board.move_stack) for board in boards
    ]
    assert np.array_equal(
        Turns.after([" ".join(sans(board)) for board in boards]).history().values, games.values
    )
    for move, san in zip(games[0], sans(boards[0]), strict=True):
        assert " PNBRQK"[piece_of(move)] == ("K" if san[0] == "O" else san[0] if san[0].isupper() else "P")
        assert capture_of(move) == ("x" in san)
        assert check_of(move) == {"+": 1, "#": 2}.get(san[-1], 0)


def test_damaged_stored_moves_are_refused():
    with pytest.raises(InputError, match="illegal move"):
        replay(Ragged.from_rows([np.array([65535], np.uint16)]))
