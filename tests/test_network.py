import math

import chess
import pytest
import torch
from torch.nn import functional as F

from chessformer import tables
from chessformer.attention import causal_attention
from chessformer.blocks import Span
from chessformer.decoder import Decoder
from chessformer.losses import linear_cross_entropy
from chessformer.norm import RMSNorm
from chessformer.objectives import next_token
from chessformer.presets import PRESETS
from chessformer.scan import Writes, scan
from chessformer.tables import dot_rows, sum_rows
from chessformer.tokenizers.chars import CharTokenizer
from chessformer.tokenizers.joint_head import JointHead
from chessformer.tokenizers.move_head import PATHS, ChainHead
from oracle import code, random_game, stored
from pgn_pipeline.rules.sequences import replay
from toys import JOINT_TOY, TOYS

ALPHABET = " #+-.0123456789;=BKNOQRabcdefghx"


def hidden(decoder, tokens):
    tokens = torch.as_tensor(tokens).long()[None]
    return decoder(Span(tokens, torch.arange(tokens.shape[1])[None]))[0]


@pytest.mark.parametrize(("layers", "parameters"), [(16, 50_888_704), (8, 25_714_688)])
def test_the_papers_parameter_counts(layers, parameters):
    architecture = PRESETS["paper-50m"].architecture
    assert (
        Decoder(architecture.changed(blocks=architecture.blocks[: 2 * layers])).parameter_count == parameters
    )


def test_the_character_model_is_torchs_own_transformer(models):
    decoder, tokens = (
        models["chars"].decoder,
        torch.randint(32, (50,), generator=torch.Generator().manual_seed(0)),
    )
    x = decoder.tokenizer.characters.weight[tokens] + decoder.tokenizer.positions.weight[:50]
    for attention, mlp in zip(decoder.blocks[::2], decoder.blocks[1::2], strict=True):
        layer = torch.nn.TransformerEncoderLayer(32, 2, 64, 0, "gelu", norm_first=True, bias=False)
        layer.load_state_dict(
            {
                "self_attn.in_proj_weight": attention.qkv.weight,
                "self_attn.out_proj.weight": attention.out.weight,
                "linear1.weight": mlp.up.weight,
                "linear2.weight": mlp.down.weight,
                "norm1.weight": attention.norm.weight,
                "norm2.weight": mlp.norm.weight,
            }
        )
        x = layer(x, torch.nn.Transformer.generate_square_subsequent_mask(50))
    torch.testing.assert_close(
        hidden(decoder, tokens), F.layer_norm(x, [32], decoder.norm.weight), atol=1e-4, rtol=0
    )


def test_characters_are_the_papers_text():
    boards = [random_game(seed) for seed in range(5)]
    for board, tokens in zip(boards, CharTokenizer.encode(replay(stored(boards))), strict=True):
        expected = chess.Board().variation_san(board.move_stack).replace(". ", ".")
        assert "".join(ALPHABET[token] for token in tokens) == f";{expected};"


def test_paths_cover_every_move_that_a_piece_can_make():
    board, possible = chess.Board(None), set()
    for square in chess.SQUARES:
        for symbol in "QNPp":
            board.turn = symbol.isupper()
            if symbol in "Pp" and chess.square_rank(square) in (0, 7):
                continue
            board.set_piece_map({square: chess.Piece.from_symbol(symbol)})
            for target in board.attacks(square) if symbol in "Pp" else []:
                board.set_piece_at(target, chess.Piece(chess.ROOK, not board.turn))
            possible |= set(map(code, board.pseudo_legal_moves))
    assert possible == set(PATHS[1:].tolist())


def random_head(kind, width):
    torch.manual_seed(0)
    head = kind(width)
    for weights in head.parameters():
        weights.data.normal_(std=width**-0.5)
    return head


@pytest.mark.parametrize("kind", [ChainHead, JointHead])
@torch.no_grad()
def test_a_move_head_is_trained_on_the_chances_that_it_plays_by(kind):
    head, state = random_head(kind, 4), torch.randn(1, 4)
    by_path = head.path_logits(state, head.path_vectors()).softmax(1)[0]
    marks = [x << 18 | check << 19 for x in (0, 1) for check in range(3)]
    for index in (1, 700, len(PATHS) - 1):
        by_piece = head.piece_logits(state, torch.tensor([[index]])).flatten().softmax(0)
        for piece, chance in enumerate(by_piece * by_path[index], 1):
            texts = torch.tensor(marks)[:, None] | PATHS[index] | piece << 15
            total = sum(math.exp(-head.nats(state, text)) for text in texts)
            assert total == pytest.approx(float(chance), rel=1e-4)
    ending = by_path[0]
    if kind is JointHead:  # which writes the game's end with the first piece
        ending *= head.piece_logits(state, torch.tensor([[0]])).flatten().softmax(0)[0]
    assert math.exp(-head.nats(state, torch.tensor([0]))) == pytest.approx(float(ending), rel=1e-4)


@pytest.mark.parametrize(("width", "mixed"), [(4, False), (100, False), (100, True)])
def test_the_joint_heads_kernels_match_a_plain_softmax(monkeypatch, width, mixed):
    head, states = random_head(JointHead, width), torch.randn(300, width, requires_grad=True)
    targets = torch.from_numpy(replay(stored([random_game(seed) for seed in range(9)])).values[:300]).long()
    targets[::7], targets[::11] = 0, -1
    found = []
    for kernels in (True, False):
        monkeypatch.setattr(tables, "has_kernels", lambda _, kernels=kernels: kernels)
        with torch.autocast("cpu", enabled=mixed and kernels):
            nats = head.nats(states, targets)
        found.append([nats, *torch.autograd.grad(0.3 * nats, [states, *head.parameters()])])
    within = 0.02 if mixed else 1e-4
    torch.testing.assert_close(*found, atol=within, rtol=within)


@pytest.mark.parametrize("tokens", TOYS)
def test_no_state_depends_on_a_later_token(models, tokens):
    decoder = models[tokens].decoder
    row = decoder.tokenizer.encode(replay(stored([random_game(0)])))[0][:60]
    torch.testing.assert_close(hidden(decoder, row)[:31], hidden(decoder, row[:31]), atol=1e-4, rtol=0)


def values_and_gradients(function, *inputs):
    leaves = [x.clone().requires_grad_() if x.is_floating_point() else x for x in inputs]
    out = function(*leaves)
    (out * torch.linspace(-1, 2, out.numel()).view_as(out)).sum().backward()
    return [out, *(leaf.grad for leaf in leaves if leaf.requires_grad)]


def assert_same_with_gradients(ours, plain, *inputs):
    torch.testing.assert_close(
        values_and_gradients(ours, *inputs), values_and_gradients(plain, *inputs), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("time", [1, 32, 45, 1100])
def test_the_scan_matches_its_definition(either_path, time):
    torch.manual_seed(0)
    carried = torch.randn(3, 5)

    def by_definition(initial, gates, values, fresh, gate_rows, value_rows):
        states, gates, values = [carried], gates[gate_rows].sum(2), values[value_rows].sum(2)
        for restart, gate, value in zip(fresh.unbind(1), gates.unbind(1), values.unbind(1), strict=True):
            state = torch.where(restart[:, None], initial, states[-1])
            states.append(state + torch.sigmoid(gate - 8) * (value - state))
        return torch.stack(states[1:], dim=1)

    assert_same_with_gradients(
        lambda *fields: scan(Writes(*fields), carried), by_definition,
        torch.randn(5), 2 + 3 * torch.randn(6, 5), torch.randn(9, 5), torch.rand(3, time) < 0.02,
        torch.randint(6, (3, time, 2)), torch.randint(9, (3, time, 4)),
    )  # fmt: skip


def test_table_rows_match_plain_indexing(either_path):
    torch.manual_seed(0)
    table, rows = torch.randn(9, 5), torch.randint(9, (6, 3))
    assert_same_with_gradients(sum_rows, lambda table, rows: table[rows].sum(1), table, rows)
    assert_same_with_gradients(
        dot_rows,
        lambda vectors, table, rows: (table[rows] * vectors[:, None]).sum(2),
        torch.randn(6, 5),
        table,
        rows,
    )


def test_the_fused_head_loss_matches_torchs():
    torch.manual_seed(0)
    assert_same_with_gradients(
        linear_cross_entropy, lambda x, w, y: F.cross_entropy(x @ w.T, y, ignore_index=-1, reduction="sum"),
        torch.randn(7, 5), torch.randn(9, 5), torch.tensor([3, 0, -1, 8, 8, -1, 1]),
    )  # fmt: skip


def test_our_norm_and_attention_match_torchs():
    torch.manual_seed(0)
    assert_same_with_gradients(RMSNorm(), torch.nn.RMSNorm(7, 1e-6, False), torch.randn(3, 4, 7))
    assert_same_with_gradients(
        causal_attention, lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
        *torch.randn(3, 2, 2, 300, 8),
    )  # fmt: skip


@pytest.mark.parametrize("preset", [*TOYS.values(), JOINT_TOY], ids=[*TOYS, "joint"])
def test_the_path_for_other_devices_compiles_whole(preset):
    """The meta device computes nothing, but fails on any tensor that was left on the CPU."""
    decoder, rows = (
        Decoder(preset.architecture).to("meta"),
        torch.zeros(2, 65, dtype=int, device="meta"),
    )
    torch.compile(next_token, backend="eager", fullgraph=True)(decoder, rows).backward()
    assert all(weights.grad.shape == weights.shape for weights in decoder.parameters())
