import math

import chess
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from chessformer.batches import batches_of, held_out_batches
from chessformer.blocks import Span
from chessformer.decoder import Decoder
from chessformer.losses import linear_cross_entropy
from chessformer.presets import PRESETS
from chessformer.scan import scan, scan_in_torch, sum_rows
from chessformer.tokenizers.base import PADDING
from chessformer.tokenizers.chars import CharTokenizer
from chessformer.tokenizers.moves import PATH_INDEX, PATHS, MoveTokenizer
from oracle import code, random_game, stored
from pgn_pipeline.rules.sequences import replay
from toys import TOYS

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


def test_the_move_head_is_a_proper_probability_over_text(models):
    head = models["moves"].decoder.tokenizer.white
    state, path = hidden(models["moves"].decoder, [0]), code(chess.Move.from_uci("g1f3"))
    texts = [
        path | piece << 15 | x << 18 | check << 19
        for piece in range(1, 7)
        for x in range(2)
        for check in range(3)
    ]
    with torch.no_grad():
        total = sum(
            math.exp(-head.nats(state, torch.tensor([text]), torch.tensor([PATH_INDEX[path]])))
            for text in texts
        )
    assert total == pytest.approx(
        float(F.linear(state, head.path_vectors()).softmax(1)[0, PATH_INDEX[path]]), rel=1e-4
    )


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


@pytest.mark.parametrize("implementation", [scan, scan_in_torch])
def test_the_scan_matches_its_definition(implementation):
    def by_definition(state, gates, gate_rows, values, value_rows):
        states = []
        for gate, value in zip(
            gates[gate_rows].sum(2).unbind(1), values[value_rows].sum(2).unbind(1), strict=True
        ):
            state = state + torch.sigmoid(gate - 8) * (value - state)
            states.append(state)
        return torch.stack(states, dim=1)

    torch.manual_seed(0)
    inputs = (torch.randn(3, 5), 4 + 3 * torch.randn(6, 5), torch.randint(6, (3, 11, 2)), torch.randn(9, 5),
              torch.randint(9, (3, 11, 4)))  # fmt: skip
    torch.testing.assert_close(
        values_and_gradients(implementation, *inputs), values_and_gradients(by_definition, *inputs)
    )


def test_hand_written_gradients_match_autograd():
    torch.manual_seed(0)
    inputs = (torch.randn(7, 5), torch.randn(9, 5), torch.tensor([3, 0, PADDING, 8, 8, PADDING, 1]))
    torch.testing.assert_close(
        values_and_gradients(linear_cross_entropy, *inputs),
        values_and_gradients(
            lambda x, w, y: F.cross_entropy(x @ w.T, y, ignore_index=PADDING, reduction="sum"), *inputs
        ),
    )
    inputs = (torch.randn(9, 5), torch.randint(9, (2, 6, 3)))
    torch.testing.assert_close(
        values_and_gradients(sum_rows, *inputs),
        values_and_gradients(lambda table, rows: table[rows].sum(2), *inputs),
    )


@pytest.mark.parametrize(("tokens", "tokenizer"), [("chars", CharTokenizer), ("moves", MoveTokenizer)])
def test_held_out_batches_predict_every_token_once(corpus, tokens, tokenizer):
    games = corpus.sample(40)
    targets = np.concatenate(
        [rows[:, 1:].ravel() for rows in held_out_batches(games, TOYS[tokens].architecture, 500)]
    )
    assert sorted(targets[targets != PADDING]) == sorted(
        np.concatenate([row[1:] for row in tokenizer.encode(games)])
    )


def test_the_papers_rows_are_full_and_begin_with_a_game(corpus):
    batch = next(batches_of(corpus.sample(40), PRESETS["paper-50m"].architecture, 3 * 1023, None))
    assert batch.shape == (3, 1024)
    for text in ("".join(ALPHABET[token] for token in row) for row in batch):
        assert text.startswith(";1.") and ";;" not in text
    assert PADDING not in batch and (batch == ALPHABET.index(";")).sum() > 3
