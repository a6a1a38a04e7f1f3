"""A runner whose sampled tokens follow a script. Templates, parsers and the cache stay real.

The folder in AGENT_SCRIPT has script.json, and gets a line in journal.jsonl for each answer.
"""

import json
import os
import re
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path.cwd()))  # As for -m.
os.environ["TRANSFORMERS_VERBOSITY"] = "error"

from exo_runner.__main__ import main
from exo_runner.frontend.request import Request
from exo_runner.scheduler.sequence import Sequence

FOLDER = Path(os.environ["AGENT_SCRIPT"])
real_init, real_sampling, real_usage = Request.__init__, Request.sampling, Sequence.with_usage


def choose(prompt):
    """Returns the kind of request, the index of its step, and the step."""
    script = json.loads((FOLDER / "script.json").read_text())
    calls = [call.arguments for message in prompt.messages for call in message.calls or []]
    seen = "\n".join([message.content for message in prompt.messages] + calls)
    index = max((i for i, step in enumerate(script["steps"]) if step["cue"] in seen), default=0)
    step = script["steps"][index]
    latest = [message.content for message in prompt.messages if message.role == "user"][-1]
    if re.search(script["compaction"], latest):
        return "summary", index, {"say": f"<summary>The last clue was {step['cue']}</summary>"}
    if not prompt.tools:
        return "aside", index, {"say": "A title"}
    return "turn", index, step


def note(job, **facts):
    with (FOLDER / "journal.jsonl").open("a") as journal:
        print(json.dumps({"resumed": bool(job.replay), **facts}), file=journal)


def init(self, job, language, *rest):
    self.script = None
    real_init(self, job, language, *rest)
    if job.prompt.messages and not job.prompt.benchmark:
        self.kind, self.index, step = choose(job.prompt)
        self.script = language.tokenizer.encode(step["say"], add_special_tokens=False)
        self.script.append(min(language.end_tokens))
        self.vocabulary, self.kills = language.vocabulary_size, step.get("kill") and not job.replay


def sampling(self, drafts):
    params = real_sampling(self, drafts)
    if not self.script:
        return params
    position = len(self.tokens) - self.prompt_length
    if self.kills and position > len(self.script) * 3 // 4:
        os.kill(os.getpid(), signal.SIGKILL)
    for ahead, each in enumerate(params):
        allowed = np.zeros(self.vocabulary, bool)
        allowed[self.script[min(position + ahead, len(self.script) - 1)]] = True
        params[ahead] = replace(each, allowed=np.packbits(allowed, bitorder="little"))
    return params


def with_usage(self, *arguments):
    output, request = real_usage(self, *arguments), self.request
    if output.finish and request.script:
        prompt, cached = request.prompt_length, output.finish.cached_tokens or 0
        note(request.job, kind=request.kind, step=request.index, prompt=prompt, cached=cached)
    return output


Request.__init__, Request.sampling, Sequence.with_usage = init, sampling, with_usage
main()
