"""python-chess's view of our values."""

import random

import chess
import numpy as np

from pgn_pipeline.rules.sequences import Ragged


def code(move):
    return move.from_square | move.to_square << 6 | (move.promotion or 0) << 12


def move_of(number):
    number = int(number)
    return chess.Move(number & 63, number >> 6 & 63, number >> 12 & 7 or None)


def board_after(moves):
    board = chess.Board()
    for move in map(move_of, moves):
        assert board.is_legal(move)
        board.push(move)
    return board


def random_game(seed, plies=120):
    dice, board = random.Random(seed), chess.Board()
    while board.ply() < plies and not board.is_game_over():
        board.push(dice.choice(list(board.legal_moves)))
    return board


def sans(board):
    replayed = chess.Board()
    return [replayed.san_and_push(move) for move in board.move_stack]


def stored(boards):
    return Ragged.from_rows(np.array([code(move) for move in b.move_stack], np.uint16) for b in boards)


def words(texts):
    return Ragged.from_rows(np.frombuffer(text.encode(), np.uint8) for text in texts)
