import json
import shutil

import pyarrow.parquet as pq
import pytest

from pgn_pipeline.corpus import MANIFEST, Corpus, Split
from pgn_pipeline.errors import FolderError, InputError
from pgn_pipeline.export import export
from pgn_pipeline.folders import claim


def test_splits_share_no_game_and_do_not_depend_on_the_cap(corpus):
    texts = {split: list(export(corpus.only(split), "text")) for split in Split}
    assert sum(map(len, texts.values())) == 3000
    assert 30 < len(texts[Split.TEST]) < 90
    assert not set(texts[Split.TRAINING]) & set(texts[Split.VALIDATION] + texts[Split.TEST])
    assert set() < set(export(corpus.capped(200).only(Split.TEST), "text")) < set(texts[Split.TEST])


def test_without_draws_the_games_that_end_in_mate_remain(corpus):
    mates = [text for text in export(corpus, "text") if "#" in text]
    assert list(export(corpus.without_draws(), "text")) == mates and 0 < len(mates) < 3000
    assert corpus.without_draws().fingerprint != corpus.fingerprint


def test_a_sample_begins_any_larger_one(corpus):
    small, large = corpus.sample(10), corpus.sample(100)
    assert [game.tolist() for game in small] == [game.tolist() for game in large][:10]
    assert (len(large), len(corpus.sample(10**6))) == (100, 3000)


def test_a_newer_or_damaged_corpus_is_named(corpus, tmp_path):
    copy = shutil.copytree(corpus.folder, tmp_path / "copy")
    shard = next(copy.glob("*.parquet"))
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    with pytest.raises(InputError, match=shard.name):
        Corpus.open(copy).size()
    (copy / MANIFEST).write_text(json.dumps(corpus.manifest | {"format_version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Corpus.open(copy)


def test_a_shard_or_manifest_of_something_else_is_named(corpus, tmp_path):
    copy = shutil.copytree(corpus.folder, tmp_path / "copy")
    shard = next(copy.glob("*.parquet"))
    games = pq.read_table(shard)
    assert Corpus.open(copy).size() == corpus.size()  # a file that was once sound is not trusted for ever
    for other in (games[:10], games.select(["moves"]), games[::-1]):
        pq.write_table(other, shard)
        with pytest.raises(InputError, match=f"{shard.name} is not the file"):
            Corpus.open(copy).size()
    (copy / MANIFEST).write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="lacks shards"):
        Corpus.open(copy)


@pytest.mark.parametrize("games", [10, 20_000])
def test_a_manifest_that_miscounts_a_sound_shard_is_named(corpus, tmp_path, games):
    copy = shutil.copytree(corpus.folder, tmp_path / "copy")
    shards = [shard | {"games": games} for shard in corpus.manifest["shards"]]
    (copy / MANIFEST).write_text(json.dumps(corpus.manifest | {"shards": shards}))
    with pytest.raises(InputError, match="is not the file that its manifest lists"):
        Corpus.open(copy).size()


def test_a_folder_in_use_is_refused(tmp_path):
    with (
        claim(tmp_path, "corpus", {}),
        pytest.raises(FolderError, match="Another run"),
        claim(tmp_path, "corpus", {}),
    ):
        pass
