"""What is done for CUDA changes no answer. It runs on the CPU here."""

import pytest
import tiny
from rig import OneRank, job, tokens_of

from exo_runner.engines.mlx import cuda, parts, rows


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "deepseek_v32"])
def test_decode_finds_buffers_of_whole_steps(tmp_path, monkeypatch, family):
    folder = tiny.write_model(tmp_path, family)

    def answers():
        rank = OneRank(folder)
        rank.engine.replayer.disable("CUDA has none")
        jobs = [job("x" * length, request=str(length), max_tokens=30) for length in (470, 610)]
        rank.run(*jobs)
        return [tokens_of(rank.outputs(each.request)) for each in jobs]

    def align(cache, real=cuda.align):
        own = [c for each in cache for c in (each.caches if type(each) is rows.Rows else [each])]
        for sizes in (before, after):
            sizes.update(p.keys.shape[2] for p in parts.growing(own) if p.keys is not None)
            real(cache)

    want, before, after = answers(), set(), set()
    monkeypatch.setattr(cuda, "in_use", lambda: True)
    monkeypatch.setattr(cuda, "align", align)
    assert answers() == want
    assert any(size % 256 for size in before)
    assert not any(size % 256 for size in after)
