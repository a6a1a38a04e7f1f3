import json
import random
import warnings

import pytest
from samples import ARGUMENTS, CALLS, NOW, TIDE, reasoned, reasoning_format_of, said

from exo_runner.frontend.answers.delta import Delta
from exo_runner.frontend.answers.formats import FORMATS
from exo_runner.frontend.answers.parser import Parser
from exo_runner.frontend.answers.sections import Sections
from exo_runner.frontend.answers.toolbox import Toolbox
from exo_runner.protocol.messages import Tool

every_format = pytest.mark.parametrize("name", FORMATS)
CALL = CALLS["json_tools"]


def read_pieces(pieces, name, *, tools=(TIDE, NOW), stop=(), opened=False, cut=False, **options):
    toolbox = Toolbox(tools, FORMATS[name]) if tools else None
    sections = Sections(
        reasoning_format_of(name), FORMATS[name] if tools else None, reasoning=opened
    )
    parser, delta = Parser(sections, stop, toolbox, **options), Delta()
    for piece in pieces:
        parser.feed(piece, delta)
    parser.end(delta, cut_short=cut)
    calls = [(call.name, json.loads(call.arguments)) for call in delta.calls]
    return delta.reasoning, delta.text, calls


def read(text, name="json_tools", **options):
    """What the text gives when whole, which it must also give however it is cut."""
    data, rng = text.encode(), random.Random(text)
    whole = read_pieces([data], name, **options)
    for chance in (1, 0.5, 0.3, 0.1, 0.1, 0.03):
        cuts = [place for place in range(1, len(data)) if rng.random() < chance]
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert read_pieces(pieces, name, **options) == whole, pieces
    return whole


@every_format
def test_a_call_follows_reasoning_in_which_markers_mean_nothing(name):
    musing = f"Perhaps {CALLS[name]} will do."
    answer = reasoned(name, musing) + CALLS[name]
    assert read(answer, name, stop=["tide", "will"]) == (musing, "", [("tide", ARGUMENTS)])


@every_format
def test_text_follows_reasoning(name):
    answer = reasoned(name, "Add them.") + said(name, "7 < 8 ✓\n")
    assert read(answer, name) == ("Add them.", "7 < 8 ✓\n", [])
    assert read(answer, name, tools=()) == ("Add them.", "7 < 8 ✓\n", [])


@every_format
def test_a_call_that_is_cut_off_or_malformed_is_text(name):
    call = CALLS[name]
    for end in range(len(call)):
        assert read_pieces([call[:end].encode()], name, cut=True)[2] == []
    for broken, cut in [(call[: call.index("ban")], True), (call.replace("tide", "ebb"), False)]:
        reasoning, text, calls = read(broken, name, cut=cut)
        assert (reasoning, calls) == ("", [])
        assert text == broken.rpartition("<|message|>")[2]


@every_format
def test_any_jumble_of_markers_parses_the_same_however_it_is_cut(name):
    syntax, form, call = reasoning_format_of(name), FORMATS[name], CALLS[name]
    parts = [syntax.opener, syntax.closer, form.opener, form.closer, call, said(name, "")]
    parts += [call[:5], call[:40], call[-9:], " ", "\n\n", "a", "é", "<", '"', "ST", "OP"]
    rng = random.Random(name)
    for _ in range(40):
        jumble = "".join(rng.choices(parts, k=rng.randrange(1, 9)))
        flags = {flag: rng.random() < 0.3 for flag in ("opened", "cut", "single_call")}
        _, _, calls = read(jumble, name, stop=["STOP", "TO", "a\n"], **flags)
        assert all(called == "tide" for called, _ in calls)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Hm.</think>\n7", {"opened": True}, ("Hm.", "7", 0)),
        ("<think>Hm.</thi", {"cut": True}, ("Hm.</thi", "", 0)),
        ("<think>\n\n</think>\n\n", {}, ("", "", 0)),
        (" Write <think> or </think>.", {}, ("", " Write <think> or </think>.", 0)),
        (f"Let me see.\n{CALL}\n{CALL}\n", {}, ("", "Let me see.", 2)),
        (f"A\n{CALL}B", {}, ("", "A\nB", 1)),
        (f"{CALL}{CALL}B", {"single_call": True}, ("", "", 1)),
        (CALL, {"tools": ()}, ("", CALL, 0)),
        (f"<tool_call>[]</tool_call>{CALL}", {}, ("", "<tool_call>[]</tool_call>", 1)),
        (CALL.replace("Öban", "</tool_call>"), {}, ("", "", 1)),
        (f"aENDz{CALL}", {"stop": ["END"]}, ("", "a", 0)),
        ("aENEN", {"stop": ["END", ""]}, ("", "aENEN", 0)),
        ("abcd", {"stop": ["abcd", "bc"]}, ("", "a", 0)),
    ],
)
def test_where_reasoning_text_and_calls_meet(text, options, expected):
    reasoning, text, calls = read(text, **options)
    assert (reasoning, text, len(calls)) == expected


QWEN = CALLS["qwen3_coder"]
BARE = QWEN.removeprefix("<tool_call>\n")
LLAMA = CALLS["llama3_json"].removeprefix("<|python_tag|>")


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("qwen3_coder", f"Hm.\n{QWEN}\n{QWEN}\n", {"opened": True}, ("Hm.", "", 2)),
        ("qwen3_coder", f"A <tool_call>?\n{QWEN}", {"opened": True}, ("A <tool_call>?", "", 1)),
        ("qwen3_coder", f"{QWEN} No.", {"opened": True}, (f"{QWEN} No.", "", 0)),
        ("qwen3_coder", QWEN, {"opened": True, "cut": True}, (QWEN, "", 0)),
        ("qwen3_coder", f"{QWEN}</think>No.", {"opened": True}, (QWEN, "No.", 0)),
        ("qwen3_coder", f"Let me see.\n{BARE}\n{QWEN}", {}, ("", "Let me see.", 2)),
        ("qwen3_coder", BARE.removesuffix("</tool_call>") * 2, {}, ("", "", 2)),
        (
            "qwen3_coder",
            "Write <function=f></function>.",
            {},
            ("", "Write <function=f></function>.", 0),
        ),
        ("llama3_json", f"{LLAMA}; {LLAMA}", {}, ("", "", 2)),
        ("llama3_json", f"Write {LLAMA}", {}, ("", f"Write {LLAMA}", 0)),
        ("llama3_json", '{"name": "Bo"}', {}, ("", '{"name": "Bo"}', 0)),
    ],
)
def test_calls_that_lack_a_marker(name, text, options, expected):
    reasoning, text, calls = read(text, name, **options)
    assert (reasoning, text, calls) == (*expected[:2], [("tide", ARGUMENTS)] * expected[2])


def test_harmony_may_name_the_tool_before_the_channel_and_speak_before_it_calls():
    answer = (
        "<|channel|>commentary<|message|>One moment.<|end|>"
        "<|start|>assistant to=functions.now<|channel|>commentary json<|message|>{}"
    )
    assert read(answer, "harmony") == ("", "One moment.", [("now", {})])


def test_text_is_released_as_soon_as_it_is_certain():
    parser, released = Parser(None, ["END"]), []
    for piece in [b"\xe2\x82", b"\xacE", b"NE", b"ND!"]:
        parser.feed(piece, delta := Delta())
        released.append(delta.text)
    assert (released, parser.stop_string) == (["", "€", "EN", ""], "END")


@pytest.mark.parametrize(
    ("schema", "written", "from_tags", "from_json"),
    [
        ({"type": "string"}, "007", "007", "007"),
        ({"type": "string"}, "null", "null", "null"),
        ({"type": "integer"}, "7.0", 7, 7),
        ({"type": "integer"}, "seven", "seven", "seven"),
        ({"type": "number"}, "NaN", "NaN", "NaN"),
        ({"type": ["boolean", "null"]}, "True", True, True),
        ({"type": ["string", "null"]}, "null", None, "null"),
        ({"enum": ["1", "2"]}, "1", "1", "1"),
        ({"oneOf": [{"type": "null"}, {"$ref": "#/$defs/list"}]}, '["1", 2]', [1, 2], [1, 2]),
        (
            {"properties": {"b": {"type": "string"}}, "type": "object"},
            '{"b": 1}',
            *[{"b": "1"}] * 2,
        ),
        ({"$ref": "#/properties/a"}, "x", "x", "x"),
        ({"$ref": "#/nowhere", "type": 5}, "[1]", [1], "[1]"),
    ],
)
def test_arguments_take_their_types_from_the_schema(schema, written, from_tags, from_json):
    definitions = {"list": {"type": "array", "items": {"type": "integer"}}}
    tools = [Tool("f", json.dumps({"properties": {"a": schema}, "$defs": definitions}))]
    tagged = f"<tool_call>f<arg_key>a</arg_key><arg_value>{written}</arg_value></tool_call>"
    quoted = f"<tool_call>{json.dumps({'name': 'f', 'arguments': {'a': written}})}</tool_call>"
    assert read(tagged, "glm47", tools=tools)[2] == [("f", {"a": from_tags})]
    assert read(quoted, tools=tools)[2] == [("f", {"a": from_json})]


def arguments_read(schema, arguments):
    call = f"<tool_call>{json.dumps({'name': 'f', 'arguments': arguments})}</tool_call>"
    return read_pieces([call.encode()], "json_tools", tools=[Tool("f", json.dumps(schema))])[2]


def test_arguments_that_fit_their_schema_stay_as_they_are():
    number, text = {"type": "integer"}, {"type": "string"}
    members = {
        "a": {"prefixItems": [number], "items": text},
        "b": {"patternProperties": {"^n": number}, "additionalProperties": text},
    }
    arguments = {"a": [1, "2"], "b": {"n": 1, "s": "2"}}
    assert arguments_read({"properties": members}, arguments) == [("f", arguments)]


def test_deep_arguments_of_a_recursive_union_are_parsed_at_once():
    schema = {"anyOf": [{"properties": {"of": {"$ref": "#"}}}] * 4}
    arguments = json.loads('{"of":' * 40 + "{}" + "}" * 40)
    assert arguments_read(schema, arguments) == [("f", arguments)]


def test_no_warning_quotes_an_answer():
    with warnings.catch_warnings(record=True, action="always") as caught:
        _, _, calls = read(CALLS["pythonic"].replace("Öban", r"\d"), "pythonic")
    assert (calls[0][1]["port"], caught) == (r" \d", [])
