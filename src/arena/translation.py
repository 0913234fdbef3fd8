"""Our positions and moves as python-chess's, and back."""

import chess
import numpy as np

from pgn_pipeline.rules.moves import identify, origin_of, promotion_of, target_of
from pgn_pipeline.rules.position import Position


def position_of(board: chess.Board) -> Position:
    fields = (
        board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings,
        board.occupied_co[board.turn], board.occupied_co[not board.turn], int(not board.turn),
        board.clean_castling_rights(), 0 if board.ep_square is None else 1 << board.ep_square,
        min(board.halfmove_clock, 2**32),
    )  # fmt: skip
    return Position(*np.array(fields, np.uint64).astype(np.int64).tolist())


def board_of(position: Position, ply: int) -> chess.Board:
    board, bits = chess.Board(None), [field % 2**64 for field in position]
    board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings, ours, theirs = bits[:8]
    board.turn, board.castling_rights, board.occupied = not position.turn, bits[9], ours | theirs
    board.occupied_co[board.turn], board.occupied_co[not board.turn] = ours, theirs
    board.ep_square = chess.lsb(position.en_passant) if position.en_passant else None
    board.halfmove_clock, board.fullmove_number = position.clock, ply // 2 + 1
    return board


def to_chess(move: int) -> chess.Move:
    return chess.Move(origin_of(move), target_of(move), promotion_of(move) or None)


def from_chess(move: chess.Move) -> int:
    return identify(move.from_square, move.to_square, move.promotion or 0)
