"""An image changes how later tokens are read. That has to hold on every path through the runner."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import mlx.core as mx
import pytest
import seeing
from rig import OneRank, tokens_of
from seeing import noise
from showing import seer, sequence_of, showing, want_stock_answer
from splits import free_ports

from exo_runner.protocol.messages import Job
from exo_runner.scheduler import chunking as pacing
from exo_runner.scheduler.speculation import Speculator

MODELS = {"qwen3_vl": {}, "qwen3_5": {}, "gemma4": seeing.BOTH_WAYS}
WIDE, TALL = noise(56, 40), noise(24, 48, seed=1)


@dataclass
class Story:
    """One rank has served these jobs, by these plans."""

    folder: Path
    rank: OneRank
    jobs: dict[str, Job]
    plans: list[dict]
    logits: list[mx.array]

    def finish(self, request):
        return self.rank.outputs(request)[-1].finish


def tell(folder, monkeypatch):
    monkeypatch.setattr(pacing, "_LARGEST", 8)
    rank = seer(folder, prefix_cache=True, speculation=True)
    story, run = Story(folder, rank, {}, [], []), rank._stage.run

    def record(plan):
        story.plans.append(plan.to_json())
        if (logits := run(plan)) is not None:
            story.logits.append(logits.flatten())
        return logits

    def serve(*jobs):
        story.jobs |= {each.request: each for each in jobs}
        rank.run(*jobs)

    rank._stage.run = record
    monkeypatch.setattr(Speculator, "guess", lambda *_: [])
    first = showing(WIDE, TALL, request="first", max_tokens=8)
    serve(first)
    answer = tokens_of(rank.outputs("first"))
    serve(showing(WIDE, TALL, text="Sée  then . And more?", request="cached"))
    serve(replace(first, request="resumed", replay=answer[:3]))
    serve(
        showing(request="text", max_tokens=24),
        showing(WIDE, request="wide", max_tokens=20),
        showing(TALL, request="tall", max_tokens=20),
    )

    def guess(_, sequence):
        """Two right guesses and a wrong one."""
        ahead = answer[sequence._produced : -1][:3]
        return [token ^ (index == 2) for index, token in enumerate(ahead)]

    monkeypatch.setattr(Speculator, "guess", guess)
    serve(replace(first, request="guessed"))
    (folder / "plans.json").write_text(json.dumps(story.plans))
    return story


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        return {
            family: tell(
                seeing.write_model(tmp_path_factory.mktemp(family), family, **changes), monkeypatch
            )
            for family, changes in MODELS.items()
        }


@pytest.mark.parametrize("family", MODELS)
def test_every_path_gives_mlx_vlms_answer(family, stories):
    story = stories[family]
    for each in story.jobs.values():
        want_stock_answer(story.rank, each)
    assert story.finish("cached").cached_tokens > 32
    assert 0 < story.finish("guessed").accepted_tokens < story.finish("guessed").drafted_tokens
    assert any(len(plan["sequences"]) == 3 for plan in story.plans)


def test_the_plans_of_text_say_nothing_of_images(stories):
    story = stories["qwen3_vl"]
    text = next(plan["sequences"][0] for plan in story.plans if len(plan["sequences"]) == 3)
    alone = [plan for plan in story.plans if plan["sequences"] == [text]]
    assert alone
    assert not any(plan.get("overlay") or plan["shifts"] for plan in alone)


def test_places_that_attend_both_ways_are_never_parted(stories):
    story = stories["gemma4"]
    last = sequence_of(story.rank, story.jobs["first"]).sight._shown[-1]
    # The snapshot was due within the last image, and went to its end.
    assert story.finish("cached").cached_tokens == last.places[-1] + 1
    assert any(
        len(plan.get("overlay", {}).get("places", [])) == len(last.places) for plan in story.plans
    )


@pytest.mark.parametrize("split", ["pipeline", "tensor"])
def test_two_ranks_compute_what_one_does(split, stories):
    ports, script = free_ports(4), Path(__file__).with_name("replaying_rank.py")
    arguments = [json.dumps([ports[:2], ports[2:]]), *(each.folder for each in stories.values())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in "01":
            command = [sys.executable, script, split, rank, *arguments]
            ranks.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(ranks[-1].kill)
        assert [rank.wait(timeout=120) for rank in ranks] == [0, 0]
    for family, story in stories.items():
        logits = mx.load(str(story.folder / f"{split}.npy"))
        assert mx.abs(logits - mx.concatenate(story.logits)).max().item() < 1e-3, family
