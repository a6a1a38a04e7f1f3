"""Holds a real runner process to testdata/runner, as native/runner's tests hold the node."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from exo_runner.protocol import frames

PACKAGES = Path(__file__).parents[2]
TRANSCRIPTS = sorted((PACKAGES.parents[1] / "testdata/runner").glob("*.jsonl"))
assert TRANSCRIPTS

# These vary from run to run, so only their presence is compared.
MEASURED = {"prompt_rate", "generation_rate", "peak_bytes", "logprob", "progress", "gpu_bytes"}


def comparable(value):
    if isinstance(value, dict):
        return {key: None if key in MEASURED else comparable(item) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def reports_of(runner, *, with_load):
    """Drops periodic heartbeats: transcripts have one for each phase of start-up."""
    phases = set()
    while True:
        report = json.loads(frames.read(runner.stdout))
        if "beat" in report:
            if report["beat"]["phase"] in phases or "idle" in phases:
                continue
            phases.add(report["beat"]["phase"])
        if with_load or "load" not in report:
            yield report


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_the_runner_says_what_the_transcript_does(transcript, alphabet_model):
    command = ["sh", "-c", 'exec "$0" -m exo_runner --device cpu 3<&0 4>&1 >&2', sys.executable]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=PACKAGES, stdin=pipe, stdout=pipe) as runner:
        reports = reports_of(runner, with_load='{"load":' in transcript.read_text())
        for line in transcript.read_text().splitlines():
            entry = json.loads(line.replace("/models/alphabet", str(alphabet_model)))
            if "order" in entry:
                frames.write(runner.stdin, json.dumps(entry["order"]).encode())
            else:
                assert comparable(next(reports)) == comparable(entry["report"])
