"""Each analysis, on a case whose answer is known."""

import json
import math
import sqlite3
from dataclasses import replace

import chess
import chess.engine
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy.stats import entropy, ttest_1samp

from arena.analysis import boards
from arena.analysis.estimates import mean_of
from arena.analysis.favor import decisions, favor_findings, reached_in_play
from arena.analysis.humans import humans_findings
from arena.analysis.judge import CACHE_VARIABLE, Judge, chances_by_material, win_probability
from arena.analysis.positions import Positions, held_out_games, policy
from arena.analysis.probes import Probes, square_contents
from arena.analysis.states import states_by_layer
from arena.players.specs import parse_player
from arena.simulate import Member, simulate
from arena.translation import to_chess
from chessformer.blocks import Span
from oracle import board_after, move_of, random_game, sans, stored
from pgn_pipeline.corpus import Split
from pgn_pipeline.errors import FolderError, InputError, SettingError
from pgn_pipeline.filtering import filter_games
from pgn_pipeline.records import moves_of
from pgn_pipeline.rules.moves import NO_MOVE
from pgn_pipeline.rules.sequences import replay
from toys import TOYS, stopping_at
from transcendence.analyses import (
    analyze_board,
    analyze_diversity,
    analyze_favor,
    analyze_humans,
    analyze_states,
)

SCHOLAR = "1. e4 e5 2. Bc4 Nc6 3.Qh5 3...Nf6"  # Qxf7 mates
FOOL = "f3 e5 g4"  # Qh4 mates
WON = 1 / (1 + math.exp(-3.68208))


@pytest.fixture(scope="module")
def positions():
    return Positions.drawn(replay(stored([random_game(seed, 20 + 3 * seed) for seed in range(60)])), 2500, 0)


@pytest.fixture(scope="module")
def judge(stockfish):
    return Judge.find(stockfish, 3)


def test_positions_are_python_chesss(positions):
    for index, history in enumerate(positions[:300].histories()):
        board, legal = board_after(history), positions.legal_moves[index]
        assert positions.fens[index] == board.fen()
        assert set(map(move_of, legal[legal != NO_MOVE])) == set(board.legal_moves)
        pieces = [board.piece_at(square) for square in chess.SQUARES]
        expected = [piece.piece_type + 6 * (piece.color != board.turn) if piece else 0 for piece in pieces]
        assert square_contents(positions)[index].tolist() == expected


@pytest.mark.parametrize("tokens", TOYS)
def test_walking_through_games_gives_each_position_its_own_answer(models, positions, tokens, monkeypatch):
    monkeypatch.setattr("chessformer.model._MOST_SLOTS", 7)
    model, some = models[tokens], positions[:40]
    chances, layers = policy(some.log_probs(model), 0.5), states_by_layer(model, some)
    for index, history in enumerate(some.histories()):
        board, legal = board_after(history), some.legal_moves[index]
        alone = model.move_probabilities(" ".join(sans(board)), 0.5)
        found = {
            board.san(move_of(m)).rstrip("+#"): p for m, p in zip(legal, chances[index], strict=True) if m
        }
        assert found == pytest.approx(alone, abs=1e-3)

        [(_, turns)] = some[index : index + 1].walk(1)
        prompt = torch.as_tensor(model.scorer(1).prompts(turns)[0]).long()[None]
        span = Span(prompt, torch.arange(prompt.shape[1])[None])
        x = model.decoder.tokenizer.embed(span)
        x = x + model.decoder.blocks[0](x, span)
        name = f"1 {model.decoder.architecture.blocks[0]}"
        np.testing.assert_allclose(layers[name][index], x[0, -1], atol=1e-3)


def test_intervals_count_games_and_not_positions():
    dice = np.random.default_rng(0)
    values = dice.normal(size=12)
    low, high = ttest_1samp(values, 0).confidence_interval()
    assert mean_of(values.repeat(50), np.arange(12).repeat(50)) == pytest.approx(
        {"mean": values.mean(), "low": low, "high": high}
    )
    covered = 0
    for _ in range(1000):
        games = dice.integers(60, size=600)
        found = mean_of(dice.normal(size=60)[games] + dice.normal(size=600), games)
        covered += found["low"] < 0 < found["high"]
    assert 930 <= covered <= 970


def test_the_judge_sees_mates_for_either_side(judge):
    given = boards.after([SCHOLAR, FOOL, "e4 d5 exd5"])
    rewards = win_probability(judge.centipawns(given))
    for row, mate in enumerate(["h5f7", "d8h4"]):
        assert to_chess(int(given.legal_moves[row, rewards[row].argmax()])).uci() == mate
        assert rewards[row].max() == pytest.approx(WON) and np.sort(rewards[row])[-2] < 0.8
    assert judge.whites_chances(given)[:2] == pytest.approx([WON, 1 - WON])
    assert chances_by_material(given) == pytest.approx([0.5, 0.5, 0.59103], abs=1e-5)


def test_evaluations_are_kept_by_position_engine_and_limit(judge, positions, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache.sqlite"))
    some = positions[:20]
    first = judge.centipawns(some)
    with chess.engine.SimpleEngine.popen_uci(judge.program) as engine:
        lines = engine.analyse(chess.Board(some.fens[-1]), chess.engine.Limit(depth=3), multipv=250)
    assert sorted(line["score"].relative.score(mate_score=100_000) for line in lines) == sorted(
        first[-1, : len(lines)]
    )
    assert np.array_equal(judge.centipawns(some, stopping_at(0, pytest.fail)), first)
    assert not np.array_equal(replace(judge, depth=1).centipawns(some), first)
    (wrapper := tmp_path / "another").write_text(f"#!/bin/sh\nexec {judge.program}\n")
    wrapper.chmod(0o755)
    assert np.array_equal(Judge.find(wrapper, 3).centipawns(some[::-1]), first[::-1])
    with sqlite3.connect(tmp_path / "cache.sqlite") as cache:
        assert cache.execute("SELECT COUNT(*) FROM evaluations").fetchone() == (3 * len(set(some.fens)),)
    (tmp_path / "cache.sqlite").write_text("no database" * 100)
    with pytest.raises(InputError, match="Delete it"):
        judge.centipawns(some)


def test_favor_worked_by_hand():
    # Four legal moves hold 80% of the mass. The likeliest is the engine's second, and two tie for last.
    with np.errstate(divide="ignore"):
        log_probs = np.log([[0.24, 0.4, 0.08, 0.08, 0]])
    centipawns = np.array([[1000, 0, -1000, -1000, -np.inf]])
    found = {name: float(column[0]) for name, column in decisions(log_probs, centipawns, 0.5).items()}
    reward, at_1 = (9 * WON + 12.5 + 2 * (1 - WON)) / 36, 0.3 * WON + 0.25 + 0.2 * (1 - WON)
    assert found == pytest.approx(
        {
            "reward": reward, "reward_at_1": at_1, "favor": reward - at_1, "illegal": 0.2, "decided": 0,
            "among_engines_top_1": 9 / 36, "among_engines_top_3": 1, "among_engines_top_5": 1,
            "at_1_among_engines_top_1": 0.3, "at_1_among_engines_top_3": 1, "at_1_among_engines_top_5": 1,
            "engines_move_in_top_1": 0, "engines_move_in_top_3": 1, "engines_move_in_top_5": 1,
        }
    )  # fmt: skip


def test_decided_positions_do_not_make_a_gain_look_concentrated():
    favors, decided = np.array([0.3] * 2 + [0.1] * 14 + [-0.5] * 4 + [0] * 80), np.arange(100) >= 20
    table = pa.table(
        {"game": range(100), "ply": [0] * 100, "fen": [""] * 100, "favor": favors, "decided": 1.0 * decided}
    )
    assert favor_findings(table)["share_of_the_few"] == pytest.approx(0.6 / 2)


def test_held_out_games_are_none_that_a_model_trains_on(corpus):
    trained = {moves.tobytes() for table in corpus.only(Split.TRAINING).tables() for moves in moves_of(table)}
    held_out = {moves.tobytes() for moves in moves_of(held_out_games(corpus, 1000))}
    assert len(held_out) > 30 and not held_out & trained


def test_favor_is_taken_where_the_cold_model_is_to_move(models, judge, tmp_path):
    model = models["moves"]
    reached = reached_in_play(model, 0, 60, 0, parse_player("random"))
    likeliest = reached.legal_moves[np.arange(60), reached.log_probs(model).argmax(1)]
    assert np.array_equal(reached.played, likeliest) and set(reached.plies % 2) == {0, 1}

    options = {"temperatures": [1, 0], "positions": 30, "depth": 2}
    summary = analyze_favor(model, tmp_path, **options)
    cold, warm = summary["findings"]
    table = pq.read_table(tmp_path / summary["table"]).to_pylist()
    assert warm["favor"]["mean"] == 0 and warm["share_of_the_few"] is None and len(table) == 60
    assert cold["favor"]["mean"] == pytest.approx(np.mean([row["favor"] for row in table[:30]]))
    assert cold["among_engines_top_1"] == cold["engines_move_in_top_1"]
    assert analyze_favor(model, tmp_path, **options, progress=stopping_at(0, pytest.fail)) == summary
    with pytest.raises(FolderError, match="Model was"):
        analyze_favor(models["chars"], tmp_path, **options)


def test_a_board_holds_the_models_chances_and_the_engines_rewards(models, judge, tmp_path):
    summary = analyze_board(models["chars"], tmp_path, moves=[SCHOLAR, ""], temperatures=[0.5], depth=3)
    rows = [row for row in pq.read_table(tmp_path / "board.parquet").to_pylist() if row["position"] == 0]
    assert {row["move"].rstrip("+#"): row["probability"] for row in rows} == pytest.approx(
        models["chars"].move_probabilities(SCHOLAR, 0.5), abs=1e-4
    )
    assert max(rows, key=lambda row: row["reward"])["move"] == "Qxf7#"
    assert [each["moves"] for each in summary["positions"]] == ["1.e4 e5 2.Bc4 Nc6 3.Qh5 Nf6", ""]
    for moves, cause in [(SCHOLAR + " Qxf7# 1-0", "game is over"), ("e4 e4", "'e4' is not a legal move")]:
        with pytest.raises(InputError, match=cause):
            analyze_board(models["chars"], tmp_path / "other", moves=moves)
    assert not (tmp_path / "other").exists()


def test_the_most_telling_board_is_the_one_of_highest_favor(models, judge, tmp_path):
    options = {"temperatures": [0, 1], "positions": 30, "depth": 2}
    analyze_favor(models["moves"], tmp_path / "favor", **options)
    best = max(pq.read_table(tmp_path / "favor" / "favor.parquet").to_pylist(), key=lambda row: row["favor"])
    [found] = analyze_board(models["moves"], tmp_path / "board", boards_found=1, **options)["positions"]
    assert found["fen"] == best["fen"]
    assert found["expected_rewards"] == pytest.approx([best["reward"], best["reward_at_1"]], abs=1e-4)


def test_a_uniform_model_ties_random_players_and_trails_better_ones(models, judge, tmp_path, monkeypatch):
    monkeypatch.setattr(Positions, "log_probs", lambda self, *_: np.where(self.legal_moves, 0.0, -np.inf))
    crowd = [Member(parse_player("random"), 100), Member(parse_player("expert:material"), 900)]
    corpus = simulate(crowd, tmp_path / "games", 8000)
    summary = analyze_humans(
        models["moves"], corpus, tmp_path / "all", temperatures=[1], positions=900, depth=1
    )
    weak, strong = summary["findings"][0]["by_rating"]
    assert weak["first"] <= 100 <= weak["last"] and strong["first"] <= 900 <= strong["last"]
    assert weak["lead"]["low"] < 0 < weak["lead"]["high"] and strong["lead"]["high"] < -0.01

    capped = replace(models["moves"], card={"cap": 500})
    summary = analyze_humans(capped, corpus, tmp_path / "capped", temperatures=[1], positions=20, depth=1)
    assert set(pq.read_table(tmp_path / "capped" / "humans.parquet")["rating"].to_pylist()) == {100}


def test_a_lead_lasts_until_the_first_stage_that_does_not_show_it():
    games, plies = np.divmod(np.arange(2000), 100)
    leads = np.where((plies < 30) | (plies >= 60), 0.1, -0.1) + np.random.default_rng(0).normal(0, 0.01, 2000)
    columns = {"game": games, "ply": plies, "model_reward": leads, "human_reward": 0.0 * plies}
    found = humans_findings(pa.table(columns | {"rating": pa.nulls(2000, pa.int16())}), [])
    assert found["ahead_for_plies"] == 30 and found["by_rating"] == []


def test_diversity_is_of_equal_samples_and_of_the_legal_moves(tmp_path):
    # Both caps choose evenly among four first moves, though one has a hundred times the games.
    def games(rating, copies):
        tags = f'[WhiteElo "{rating}"]\n[BlackElo "{rating}"]\n[Result "1-0"]\n\n'
        return "".join(f"{tags}1. {move} 1-0\n\n" for move in ("e4", "d4", "c4", "Nf3")) * copies

    (tmp_path / "games.pgn").write_text(games(900, 2) + games(1400, 200))
    corpus = filter_games([tmp_path / "games.pgn"], tmp_path / "corpus")
    low, high = analyze_diversity(corpus, tmp_path / "8", caps=[1500, 1000], samples=8)["findings"]
    assert low["entropy"]["mean"] == pytest.approx(math.log(4) / math.log(20))
    assert low["entropy_by_moves_seen"]["mean"] == pytest.approx(1)
    of_eight = entropy(np.random.default_rng(0).multinomial(8, [0.25] * 4, 10_000), axis=1).mean()
    assert high["entropy"]["mean"] == pytest.approx(of_eight / math.log(20), abs=0.04)
    assert high["entropy"]["mean"] < low["entropy"]["mean"] - 0.02
    with pytest.raises(InputError, match="Cap 1000 has 8 games"):
        analyze_diversity(corpus, tmp_path / "9", caps=[1000], samples=9)


def test_a_noisier_crowd_is_more_diverse_and_a_model_is_as_diverse_as_its_data(corpus, models, tmp_path):
    summary = analyze_diversity(corpus, tmp_path, models=models["moves"], samples=20)
    _, everyone, model = summary["findings"]
    assert summary["caps"] == [200, 400] and everyone["difference_from_first"]["high"] < 0
    assert model["entropy"]["mean"] == pytest.approx(everyone["entropy"]["mean"], abs=0.06)


def test_probes_read_what_is_there_and_gain_nothing_from_knowing_the_game(positions):
    contents, dice = square_contents(positions), np.random.default_rng(0)
    by_game = dice.random(60)[positions.rows]
    probes = Probes(contents, by_game, positions.rows, positions.plies % 2)
    constant = probes.scores(None)
    assert 0.55 < constant["board"]["mean"] < 0.75

    game_named = probes.scores(np.eye(60)[positions.rows])
    assert game_named["chance_error"]["mean"] == pytest.approx(constant["chance_error"]["mean"], abs=0.04)
    assert game_named["board"]["mean"] == pytest.approx(constant["board"]["mean"], abs=0.02)

    assert probes.scores(np.eye(13)[contents].reshape(len(contents), -1))["board"]["mean"] > 0.97
    movers = np.where(positions.plies % 2, 1 - by_game, by_game)
    assert probes.scores(movers[:, None])["chance_error"]["mean"] < 0.005


def test_a_trained_model_knows_more_of_the_board_than_an_untrained_one(models, corpus, stockfish, tmp_path):
    summary = analyze_states(models["moves"], corpus, tmp_path, positions=40, probe_positions=2500, depth=1)
    board = {row["network"]: row["board"] for row in summary["probes"] if row["layer"] == "1 state"}
    assert board["trained"]["mean"] > board["untrained"]["mean"] > summary["constant_guess"]["board"]["mean"]
    pins = pq.read_table(tmp_path / "states.parquet")["pin"].to_pylist()
    assert len(pins) == 40 and sorted(filter(None, pins)) == list("ABCD")
    assert json.loads((tmp_path / "summary.json").read_text()) == summary


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"positions": 10**6}, "100,000 positions"),
        ({"depth": 0}, "depth"),
        ({"temperatures": [-1]}, "0 or more"),
    ],
)
def test_bad_settings_are_refused_before_any_work(models, stockfish, tmp_path, options, cause):
    with pytest.raises(SettingError, match=cause):
        analyze_favor(models["moves"], tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
