import json
import random

import pytest
from samples import CALLS, NOW, TIDE, reasoning_format_of

from exo_runner.frontend.answers.delta import Delta
from exo_runner.frontend.answers.formats import FORMATS
from exo_runner.frontend.answers.parser import Parser
from exo_runner.frontend.answers.sections import Sections
from exo_runner.frontend.answers.toolbox import Toolbox

STREAMED = [name for name, form in FORMATS.items() if form.layout]
PROSE = "high water, at (noon} or [so] <b> é"
CALL = CALLS["json_tools"]


def stream(text, name="json_tools", *, size=1, cut=False, stream_calls=True, **options):
    """The text, and each call as its name and the pieces of its arguments."""
    form, rng = FORMATS[name], random.Random(size)
    sections = Sections(reasoning_format_of(name), form, reasoning=False)
    toolbox = Toolbox([TIDE, NOW], form)
    parser = Parser(sections, [], toolbox, stream_calls=stream_calls, **options)
    data, deltas = text.encode(), []
    while data:
        piece, data = data[: (length := rng.randint(1, size))], data[length:]
        parser.feed(piece, delta := Delta())
        deltas.append(delta)
    parser.end(deltas[-1], cut_short=cut)

    calls, is_open = [], False
    for delta in deltas:
        if delta.more:
            assert is_open
            calls[-1][1].append(delta.more.arguments)
            is_open = delta.more.open
        for call in delta.calls:
            assert not is_open
            calls.append((call.name, [call.arguments]))
            is_open = call.open
    assert not is_open
    return "".join(delta.text for delta in deltas), calls


def joined(result):
    return result[0], [(name, "".join(pieces)) for name, pieces in result[1]]


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("name", STREAMED)
def test_a_string_is_sent_as_it_is_written_and_comes_to_the_whole_call(name):
    call = CALLS[name].replace("Öban", PROSE)
    whole = joined(stream(call, name, stream_calls=False))
    assert PROSE in whole[1][0][1]
    for size in (1, 2, 5, 40):
        assert joined(stream(call, name, size=size)) == whole
    assert len(stream(call, name)[1][0][1]) > len(PROSE) - 8


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("json_tools", r"a\\ \" \n \u00e9 \ud83c\udf0a </tool_call> z"),
        ("pythonic", r"a\\ \" ' \n \x41 z"),
        ("qwen3_coder", "\n  a </param> </parameter z\n\n"),
        ("minicpm5", "<![CDATA[a < z]]>"),
        ("gemma4", 'a <|" " z'),
    ],
)
def test_no_piece_ends_in_half_an_escape_or_marker(name, value):
    call = CALLS[name].replace(" Öban", value)
    whole = joined(stream(call, name, stream_calls=False))
    assert len(whole[1]) == 1
    assert joined(stream(call, name)) == whole


def test_a_value_waits_until_its_type_is_known():
    call = CALL.replace('"days": 2', '"days": "2"')
    assert joined(stream(call)) == joined(stream(CALL))


def test_numbers_are_sent_one_by_one():
    [(_, pieces)] = stream(CALL.replace('"days": 2', '"x": [1, 22, 3]'))[1]
    assert pieces[:2] == ['{"x": [1, ', "22, "]


@pytest.mark.parametrize("name", STREAMED)
def test_a_call_that_is_cut_off_never_becomes_json(name):
    call = CALLS[name]
    for end in range(1, len(call)):
        _, calls = joined(stream(call[:end], name, size=4, cut=True))
        assert not any(is_json(arguments) for _, arguments in calls)


def test_a_call_that_goes_wrong_stays_broken_and_an_unknown_one_is_text():
    text, [(name, arguments)] = joined(stream(CALL.replace('"units"', "units") + "Done."))
    assert (text, name, is_json(arguments)) == ("Done.", "tide", False)
    unknown = CALL.replace("tide", "ebb")
    assert stream(unknown) == (unknown, [])


@pytest.mark.parametrize("name", ["json_tools", "mistral", "llama3_json"])
def test_calls_follow_one_another(name):
    second = CALLS[name].replace("<|python_tag|>", "; ").replace("Öban", PROSE)
    both = CALLS[name] + second
    assert joined(stream(both, name)) == joined(stream(both, name, stream_calls=False))
    assert len(stream(both, name)[1]) == 2
    assert joined(stream(both, name, single_call=True)) == joined(stream(CALLS[name], name))


def test_a_long_call_is_read_a_bounded_number_of_times(monkeypatch):
    read, lengths = Toolbox.read, []
    monkeypatch.setattr(Toolbox, "read", lambda *a: lengths.append(len(a[1])) or read(*a))
    call = CALL.replace("Öban", "wave " * 10_000)
    assert joined(stream(call, size=8))[1] == joined(stream(call, stream_calls=False))[1]
    assert sum(lengths) < 300 * len(call)
