"""Chess boards, and the picture of a position at several temperatures."""

import functools
import math

import chess
import numpy as np
import pyarrow.compute as pc
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PatchCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Affine2D

from pgn_pipeline.folders import Json
from pgn_pipeline.records import Table
from transcendence.figures.style import finished, panels, styled

_FAINTEST = 0.01  # a move's chance, for it to be drawn
_ARROWS = "#A50F15"
_SQUARES = ListedColormap(["#DEDEDE", "#FAFAFA"])


@functools.cache
def _shape(symbol: str) -> Path:
    """From the font that comes with matplotlib, centred on the origin."""
    glyph = TextPath((0, 0), symbol, 1.05, FontProperties(family="DejaVu Sans"))
    low, high = glyph.get_extents().get_points()
    return glyph.transformed(Affine2D().translate(-(low[0] + high[0]) / 2, -low[1] - 0.4))


def _place(square: int) -> tuple[int, int]:
    return chess.square_file(square), chess.square_rank(square)


def draw_board(axes: Axes, board: chess.Board) -> None:
    """With White at the bottom, and squares one unit wide."""
    axes.pcolormesh(range(8), range(8), np.indices((8, 8)).sum(0) % 2, cmap=_SQUARES)
    pieces = []
    for square, piece in board.piece_map().items():
        there = Affine2D().translate(*_place(square))
        solid = chess.Piece(piece.piece_type, chess.BLACK).unicode_symbol()
        pieces.append(PathPatch(_shape(solid).transformed(there), color="white", linewidth=0.8))
        pieces.append(
            PathPatch(_shape(piece.unicode_symbol()).transformed(there), color="black", linewidth=0)
        )
    axes.add_collection(PatchCollection(pieces, match_original=True, zorder=2))
    axes.set(xticks=[], yticks=[], aspect=1)
    axes.spines[:].set_visible(False)


@styled
def board_figure(summary: Json, table: Table, columns: int) -> Figure:
    temperatures, count = summary["temperatures"], len(summary["positions"])
    figure, axes = panels(count * len(temperatures), len(temperatures) if columns > 1 else 1, 3.5)
    drawn = table.filter(pc.field("probability") >= _FAINTEST)
    rewards = drawn["reward"].to_numpy() if len(drawn) else np.array([0.5])
    scale = ScalarMappable(
        Normalize(math.floor(10 * rewards.min()) / 10, math.floor(10 * rewards.max() + 1) / 10),
        ListedColormap(
            0.7 * colormaps["viridis"](np.linspace(0, 1, 256))[:, :3] + 0.3
        ),  # paled, for the pieces
    )
    each_panel = iter(axes)
    for index, position in enumerate(summary["positions"]):
        board = chess.Board(position["fen"])
        for temperature, reward in zip(temperatures, position["expected_rewards"], strict=True):
            rows = drawn.filter((pc.field("position") == index) & (pc.field("temperature") == temperature))
            panel, moves = next(each_panel), rows.sort_by([("probability", "descending")]).to_pylist()
            draw_board(panel, board)
            _draw_moves(panel, moves, scale)
            panel.set_xticks(range(8), chess.FILE_NAMES)
            panel.set_yticks(range(8), chess.RANK_NAMES)
            panel.tick_params(length=0, labelsize=7)
            panel.set_title(f"Temperature {temperature:g}: expected reward {reward:.0%}", fontsize=9)
            likeliest = ", ".join(f"{move['move']} {move['probability']:.0%}" for move in moves[:3])
            panel.set_xlabel(f"{'White' if board.turn else 'Black'} to move: {likeliest}", fontsize=8)
    figure.colorbar(
        scale, ax=axes, location="bottom", fraction=0.15 / figure.get_figheight(), aspect=30, pad=0.01,
        format=PercentFormatter(1, 0), label="Reward: the mover's win probability",
    )  # fmt: skip
    return finished(figure, f"Legal moves; temperature per move; rewards by {summary['judge']}")


def _draw_moves(axes: Axes, rows: list[Json], scale: ScalarMappable) -> None:
    """The likeliest move comes first, and is drawn last: it colours a square that several reach."""
    for row in reversed(rows):
        move = chess.Move.from_uci(row["uci"])
        start, end = np.array([_place(move.from_square), _place(move.to_square)])
        axes.add_patch(Rectangle(end - 0.5, 1, 1, facecolor=scale.to_rgba(row["reward"]), zorder=1.5))
        axes.arrow(
            *start, *(end - start), width=0.14, head_width=0.42, head_length=0.36, length_includes_head=True,
            facecolor=(_ARROWS, min(1, row["probability"])), edgecolor=(_ARROWS, 0.3), linewidth=0.4,
            zorder=3,
        )  # fmt: skip
