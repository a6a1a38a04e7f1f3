"""Vectors are held to the reference implementation's by the end-to-end tests, on real weights."""

import json

import mlx.core as mx
import numpy as np
import pytest
import tiny
from mlx.utils import tree_flatten
from rig import OneRank, job

from exo_runner.engines.mlx.embedding.encoder import Encoder, Shape
from exo_runner.engines.mlx.embedding.pooling import Pooling
from exo_runner.engines.mlx.embedding.settings import Settings
from exo_runner.protocol.messages import Cancel, Finish
from exo_runner.protocol.messages import Pooling as Options

LONGEST = 200


def write_pooling(folder, pooling, *modules):
    listed = [{"path": f"1_{name}", "type": f"st.{name}"} for name in ("Pooling", *modules)]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))


class EmbeddingRank(OneRank):
    def vectors(self, *texts, **options):
        finish = self.answer(job(task="embed", texts=list(texts), **options))[-1].finish
        return np.array([np.frombuffer(each, "<f4") for each in finish.embeddings])


@pytest.fixture
def rank(tmp_path):
    shape = Shape("roberta", tiny.VOCABULARY, 16, 32, 2, 2, 256)
    (tmp_path / "config.json").write_text(json.dumps(vars(shape)))
    weights = dict(tree_flatten(Encoder(shape).parameters()))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), weights)
    tiny.write_tokenizer(tmp_path)
    write_pooling(tmp_path, {"pooling_mode_mean_tokens": True}, "Normalize")
    text = {"max_seq_length": LONGEST, "do_lower_case": True}
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps(text))
    return EmbeddingRank(tmp_path, pooling="embedding")


def test_a_vector_does_not_depend_on_the_texts_beside_it(rank):
    texts = ["tide", "x" * 150, "y" * 150, "", "TIDE"]
    together = rank.vectors(*texts)
    assert [output.prefill.done for output in rank.outputs()[:-1]] == [0, 156]
    assert rank.outputs()[-1].finish.prompt_tokens == 313
    np.testing.assert_allclose(together, [rank.vectors(text)[0] for text in texts], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(together[0], together[-1], atol=1e-5)
    assert not np.allclose(together[0], together[1], atol=1e-2)


def test_a_long_text_is_cut_or_rejected_with_both_counts(rank):
    cut, fitting = rank.vectors("x" * 10**6, "x" * (LONGEST - 1), truncate=True)
    np.testing.assert_allclose(cut, fitting, atol=1e-5)
    [output] = rank.answer(job(task="embed", texts=["a", "x" * 300]))
    assert (output.finish.field, output.finish.too_long) == ("input[1]", True)
    assert "301 tokens, and the model's context is 200" in output.finish.error


def test_a_text_is_cut_to_the_length_and_at_the_side_that_is_asked_for(rank):
    for keep_end, kept in ((False, "abc"), (True, "xyz")):
        options = Options(max_tokens=4, keep_end=keep_end)
        cut = rank.vectors("abc" + "-" * 10**5 + "xyz", truncate=True, pooling=options)
        np.testing.assert_allclose(cut, rank.vectors(kept), atol=1e-5)


def test_jobs_take_turns_and_can_be_cancelled(rank):
    corpus = job(task="embed", texts=["x" * 190] * 64)
    query = job(task="embed", texts=["y"], request="query")
    rank.run(corpus, query, until=lambda: len(rank.outputs("query")) == 2)
    rank.run(Cancel("r", 1))
    assert rank.outputs("query")[-1].finish.reason == "stop"
    assert [output.finish for output in rank.outputs()] == [None] * 2


def test_it_loads_but_does_not_chat(rank):
    assert rank.answer(job(task="load"))[0].finish == Finish("stop")
    assert rank.answer(job())[0].finish.field == "model"


@pytest.mark.parametrize(
    ("pooling", "vector"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 8]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, [4, 8, 2.5, 5]),
        ({"pooling_mode": ["weightedmean", "lasttoken"]}, [3, 4, 4, 2]),
    ],
)
def test_pooling_follows_the_models_files(tmp_path, pooling, vector):
    write_pooling(tmp_path, pooling)
    assert Pooling(Settings(tmp_path)).pool(np.array([[1.0, 8], [4, 2]])).tolist() == vector


def test_a_query_does_not_wait_for_a_corpus_of_many_jobs(rank):
    texts = ["x" * 190] * 4
    corpus = [job(task="embed", texts=texts, request=f"c{n}", group="corpus") for n in range(20)]
    rank.run(*corpus, until=lambda: len(rank.steps) > 3)
    before = len(rank.steps)
    rank.run(job(task="embed", texts=["y"]), until=lambda: rank.outputs()[-1].finish)
    assert len(rank.steps) - before <= 2
