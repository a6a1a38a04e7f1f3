import calendar
import json

import mlx.core as mx
import numpy as np
import pytest
import tiny
from msgspec.structs import replace
from rig import OneRank, job, text_of, tokens_of
from samples import ARGUMENTS, CALLS, NOW, TIDE, reasoned, reasoning_format_of, said

from exo_runner.engines.mlx.sampler import sample
from exo_runner.frontend.answer import Answer
from exo_runner.frontend.answers.delta import Delta
from exo_runner.frontend.answers.formats import FORMATS
from exo_runner.frontend.chat import Chat
from exo_runner.frontend.grammars import trial
from exo_runner.frontend.request import Request
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Grammar, Tool
from exo_runner.scheduler.speculation import Speculation

ENFORCED = [name for name, form in FORMATS.items() if form.layout]
SCHEMA = TIDE.parameters
OWN_TRIAL = trial.flaw


@pytest.fixture(autouse=True)
def _without_the_trial_process(monkeypatch):
    """It would take most of these tests' time."""
    monkeypatch.setattr(trial, "flaw", lambda _: "")


def begin(language, name="json_tools", *, opened=False, beginning="", **prompt):
    language.template.own_calls, language.template.reasoning_format = (
        FORMATS[name],
        reasoning_format_of(name),
    )
    return Answer(job(**prompt).prompt, Chat("", beginning, opened, may_reason=True), language)


def write(answer, intended="", seed=0):
    """Plays a model that writes `intended` and ends. Once the grammar blocks it, it is random."""
    intended_tokens, rng = [*intended.encode(), tiny.END], np.random.default_rng(seed)
    whole, thwarted = Delta(), False
    for place in range(2000):
        scores = rng.random(tiny.VOCABULARY, np.float32)
        if not thwarted:
            scores[intended_tokens[place]] = 2
        scores[~next(answer.allowed(), np.full(len(scores), True))] = -np.inf
        token = int(scores.argmax())
        thwarted = thwarted or token != intended_tokens[place]
        delta = answer.add(token, last=False)
        whole.reasoning += delta.reasoning
        whole.text += delta.text
        whole.calls += delta.calls
        if answer.over:
            return whole, thwarted
    raise AssertionError(f"no end to {whole}")


def tagged(kind):
    return {"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]}


def assert_fits(text):
    value = json.loads(text)
    assert value.keys() <= ARGUMENTS.keys()
    assert value.get("days") in [None, *range(1, 10)]
    assert isinstance(value["port"], str)
    assert len(value["port"]) <= 8
    assert len(value.get("units", [])) <= 2
    assert set(value.get("units", [])) <= {"m", "ft"}


@pytest.mark.parametrize("name", ENFORCED)
def test_a_forced_call_is_in_the_models_own_format_and_fits_the_schema(language, name):
    forced = {"tools": [NOW, TIDE], "tool_use": "required", "callable": ["tide"]}
    delta, thwarted = write(begin(language, name, **forced), reasoned(name, "Hm") + CALLS[name])
    assert (delta.reasoning, delta.text, thwarted) == ("Hm", "", False)
    assert [json.loads(call.arguments) for call in delta.calls] == [ARGUMENTS]

    for seed in range(5):
        answer = begin(language, name, single_call=True, thinking_budget=5, **forced)
        delta, _ = write(answer, seed=seed)
        [call] = delta.calls
        assert (call.name, delta.text) == ("tide", "")
        assert_fits(call.arguments)


@pytest.mark.parametrize("name", ENFORCED)
def test_a_model_that_may_call_is_held_only_once_it_does(language, name):
    def attempt(intended, tool=TIDE, **prompt):
        prompt |= {"tools": [NOW, tool], "single_call": True, "thinking_budget": 500}
        return write(begin(language, name, **prompt), intended)

    strict, wrong = replace(TIDE, strict=True), CALLS[name].replace("Öban", "Tobermory")
    musing = reasoned(name, wrong)
    assert attempt(musing + said(name, "No."), strict) == (Delta(wrong, "No."), False)
    assert_fits(attempt(wrong, strict)[0].calls[0].arguments)
    assert not attempt(wrong, callable=["tide"])[1]
    assert attempt(wrong, replace(strict, name="x"), callable=["x"])[0].calls[0].name == "x"

    delta, thwarted = attempt(CALLS[name], tool_use="none")
    assert (delta.calls, thwarted) == ([], True)


@pytest.mark.parametrize("name", ["json_tools", "gemma4", "harmony", "muse_spark"])
def test_a_schema_holds_from_the_end_of_the_reasoning(language, name):
    for opened, intended in [
        (False, ""),
        (False, reasoning_format_of(name).opener + "Hm"),
        (True, "Hm"),
    ]:
        answer = begin(language, name, opened=opened, schema=SCHEMA, thinking_budget=30)
        delta, _ = write(answer, intended)
        assert delta.reasoning.startswith("Hm") == bool(intended)
        assert_fits(delta.text)


@pytest.mark.parametrize("name", ["json_tools", "glm47", "gemma4", "pythonic"])
def test_references_lead_to_the_tools_whole_schema(language, name):
    pair = {"type": "array", "items": {"$ref": "#/properties/a"}, "minItems": 2, "maxItems": 2}
    schema = {"properties": {"a": {"const": 7}, "b": pair}, "required": ["b"]}
    tools = [Tool("f", json.dumps(schema))]
    forced = {"tools": tools, "tool_use": "required", "single_call": True, "thinking_budget": 1}
    delta, _ = write(begin(language, name, **forced))
    assert json.loads(delta.calls[0].arguments)["b"] == [7, 7]


def test_a_forced_call_makes_up_no_arguments(language):
    tools = [Tool("tide", '{"type": "object", "properties": {}}')]
    answer = begin(language, tools=tools, tool_use="required", single_call=True)
    assert write(answer, CALLS["json_tools"])[0].calls[0].arguments == "{}"


def test_with_tools_and_a_schema_the_answer_is_either(language):
    both = {"tools": [TIDE], "schema": '{"type": "string"}'}
    delta, thwarted = write(begin(language, **both), CALLS["json_tools"])
    assert (len(delta.calls), delta.text, thwarted) == (1, "", False)
    marked = '"<think><tool_call>"'
    assert write(begin(language, **both), marked) == (Delta(text=marked), False)


def test_a_schema_goes_on_from_the_clients_beginning(language):
    delta, _ = write(begin(language, schema=SCHEMA, beginning='{"port": '))
    assert_fits('{"port": ' + delta.text)
    with pytest.raises(RejectedError, match="beginning"):
        begin(language, schema=SCHEMA, beginning="Sure")


def test_an_object_may_have_hundreds_of_optional_members(language):
    schema = json.dumps({"properties": {f"k{n}": {"type": "null"} for n in range(700)}})
    intended = '{"k0": null, "k699": null}'
    assert write(begin(language, schema=schema), intended) == (Delta(text=intended), False)


def test_json_that_a_stop_string_cuts_is_no_answer(language):
    def attempt(intended):
        return write(begin(language, schema='{"type": "string"}', stop=["END"]), intended)[0]

    assert attempt('<think>END</think>"EN"') == Delta("END", '"EN"')
    with pytest.raises(RejectedError) as raised:
        attempt('"The END"')
    assert raised.value.field == "stop"


def test_white_space_is_bounded(language):
    delta, thwarted = write(begin(language, schema=SCHEMA), "{" + "\n" * 50)
    assert thwarted
    assert delta.text.count("\n") < 20


def test_what_schema_generators_add_is_no_obstacle(language):
    members = {
        "a": {"type": "string", "format": "path", "x-order": 1, "examples": ["b"]},
        "format": {"type": "string", "format": "email", "pattern": "^(?!\\.).+@.+$"},
        "c": {"type": "object", "propertyNames": {"type": "string"}},
        "d": {"oneOf": [tagged(1), tagged(2)]},
    }
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": members}
    intended = '{"a": "x", "format": "a@b.org", "c": {"k": 1}, "d": {"kind": 2}}'
    assert write(begin(language, schema=json.dumps(schema)), intended) == (
        Delta(text=intended),
        False,
    )


_CHAIN = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(5000)} | {"5000": {}}


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ("{", "JSON"),
        ('{"items": {"type": "array", "uniqueItems": true}}', "uniqueItems at #.*/items$"),
        ('{"items": {"oneOf": [{"type": "number"}, {"type": "integer"}]}}', "oneOf at #.*/items:"),
        ('{"type": "integer", "minimum": 2, "maximum": 1}', "nsatisfiable"),
        ('{"const": "\\ud800"}', "cannot be enforced"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, "JSON|deep"),
        (json.dumps({"$ref": "#/$defs/0", "$defs": _CHAIN}), "too complex"),
    ],
    ids=range(7),
)
def test_a_schema_that_cannot_be_enforced_is_rejected(
    language, monkeypatch, capfd, schema, complaint
):
    monkeypatch.setattr(trial, "flaw", OWN_TRIAL)
    tool = Tool(
        "f",
        f'{{"properties": {{"a": {schema}}}, "required": ["a"], "$defs": {json.dumps(_CHAIN)}}}',
    )
    for field, prompt in [
        ("schema", {"schema": schema, "tools": [NOW]}),
        ("tools", {"schema": SCHEMA, "tools": [replace(tool, strict=True)]}),
    ]:
        with pytest.raises(RejectedError, match=complaint) as raised:
            begin(language, **prompt)
        assert raised.value.field == field
    assert capfd.readouterr().err == ""


_SELF = {"$ref": "#"}


def forcing(schema):
    return {"tools": [Tool("f", json.dumps(schema))], "tool_use": "required"}


@pytest.mark.parametrize(
    ("name", "prompt", "field"),
    [
        ("kimi_k3", {"tools": [TIDE], "tool_use": "required"}, "tool_choice"),
        ("json_tools", {"tool_use": "required"}, "tool_choice"),
        ("json_tools", {"tools": [TIDE], "callable": ["ebb"]}, "tool_choice"),
        ("glm47", {"tools": [Tool("f", '{"minProperties": 1}', strict=True)]}, "tools"),
        ("gemma4", {"tools": [Tool("a.b", "{}", strict=True)]}, "tools"),
        ("json_tools", forcing({"type": "string"}), "tools"),
        ("glm47", forcing({"type": "array"}), "tools"),
        ("glm47", forcing({"properties": {"a": {"const": "\ud800"}}}), "tools"),
        ("glm47", forcing(dict.fromkeys(range(300)) | {"anyOf": [{}]}), "tools"),
        ("pythonic", forcing({"properties": dict.fromkeys(range(5000), _SELF)}), "tools"),
    ],
)
def test_a_choice_that_cannot_be_enforced_is_rejected(language, name, prompt, field):
    with pytest.raises(RejectedError) as raised:
        begin(language, name, **prompt)
    assert raised.value.field == field


def released(outputs):
    return [(o.tokens, o.reasoning, o.text, o.calls) for o in outputs if o.tokens]


@pytest.mark.parametrize("name", ["schema", "json_tools", "qwen3_coder", "harmony"])
def test_a_replay_from_any_position_goes_on_as_the_first_attempt_did(language, name):
    call = {"tools": [TIDE], "tool_use": "required", "single_call": True}
    constraint = {"schema": SCHEMA} if name == "schema" else call
    constraint |= {"thinking_budget": 3, "sampling": {"temperature": 0}}
    language.template.own_calls, language.template.reasoning_format = (
        FORMATS.get(name),
        reasoning_format_of(name),
    )
    language.tokenizer.chat_template = (
        "{{ messages[-1].content }}" + reasoning_format_of(name).opener
    )
    logits = np.random.default_rng(0).random((500, tiny.VOCABULARY), np.float32)

    def attempt(replay, most):
        sequence = Request(job(replay=replay, max_tokens=0, **constraint), language)
        outputs = []
        while not sequence.ended and len(outputs) < most:
            row = mx.array(logits[len(replay) + len(outputs)])[None]
            outputs.append(sequence.append(sample(row, sequence.sampling([]))[0].item(), None))
        return outputs

    first = attempt([], 500)
    tokens, finish = tokens_of(first), first[-1].finish
    assert finish.reason == "stop"
    assert 3 < finish.reasoning_tokens <= 6 + len(reasoning_format_of(name).closer)
    assert_fits(text_of(first) or first[-1].calls[0].arguments)
    for position in range(1, len(tokens)):
        resumed = attempt(tokens[:position], 4)
        assert released(resumed) == released(first)[position:][:4]
    assert resumed[-1].finish.reasoning_tokens == finish.reasoning_tokens


def test_draft_tokens_change_no_guided_answer(random_model, monkeypatch):
    guided = job(schema='{"type": "string", "minLength": 12, "maxLength": 12}', max_tokens=0)
    plain = OneRank(random_model).answer(guided)
    end = plain[-1].finish.prompt_tokens + len(tokens_of(plain))

    def two_right_and_one_that_is_illegal(_, sequences):
        return [[*tokens_of(plain)[len(each.tokens) - end :][:2], 0] for each in sequences]

    monkeypatch.setattr(Speculation, "propose", two_right_and_one_that_is_illegal)
    speculative = OneRank(random_model, speculation=True).answer(guided)
    assert 0 < speculative[-1].finish.accepted_tokens < speculative[-1].finish.drafted_tokens
    assert released(speculative) == released(plain)
    assert len(json.loads(text_of(plain))) == 12


@pytest.mark.parametrize("name", ["qwen3_coder", "llama3_json"])
def test_no_call_escapes_a_strict_tools_schema_by_leaving_its_opener_out(language, name):
    wrong = CALLS[name].removeprefix(FORMATS[name].opener).replace("Öban", "Tobermory")
    answer = begin(language, name, tools=[replace(TIDE, strict=True)], single_call=True)
    delta, thwarted = write(answer, wrong)
    assert thwarted
    for call in delta.calls:
        assert_fits(call.arguments)


def takes(language, schema, text):
    answer = begin(language, schema=json.dumps({"type": "string"} | schema))
    return not write(answer, json.dumps(text))[1]


def test_a_date_is_taken_only_if_it_exists(language):
    for year in (0, 1, 4, 400, 1900, 1996, 2000, 2023, 2024, 2100):
        for month, day in [(1, 31), (2, 28), (2, 29), (2, 30), (4, 31), (12, 31)]:
            exists = year > 0 and day <= calendar.monthrange(year, month)[1]
            date = f"{year:04}-{month:02}-{day:02}"
            assert takes(language, {"format": "date"}, date) == exists, date
            assert takes(language, {"format": "date-time"}, f"{date}T10:00:59Z") == exists, date
    assert not takes(language, {"format": "time"}, "10:00:60Z")


def test_a_dates_own_pattern_still_holds(language):
    schema = {"format": "date", "pattern": "^202"}
    dates = ["2024-02-29", "2023-02-29", "1999-01-01"]
    assert [takes(language, schema, date) for date in dates] == [True, False, False]


def test_a_dict_with_listed_keys_takes_no_others(language):
    counts = {"additionalProperties": {"type": "integer"}, "propertyNames": {"$ref": "#/$defs/K"}}
    schema = json.dumps(counts | {"type": "object", "$defs": {"K": {"enum": ["ebb", "flood"]}}})
    for intended, allowed in [('{"flood": 2}', True), ('{"neap": 2}', False)]:
        assert write(begin(language, schema=schema), intended)[1] != allowed


_LONG_GBNF = (
    "".join(f'r{n} ::= "a" r{n + 1}\n' for n in range(11000)) + 'r11000 ::= "b"\nroot ::= r0'
)
_GBNF = 'root ::= item (", " item)*\nitem ::= "ebb" | [0-9]+'


@pytest.mark.parametrize(
    ("grammar", "right", "wrong"),
    [
        (Grammar(regex=r"^\d{2}/[a-c]+\$$"), "42/ab$", "42/ad$"),
        (Grammar(choices=["yes", "yes, but", 'n"o']), "yes, but", "maybe"),
        (Grammar(rules=_GBNF), "ebb, 12", "ebb,12"),
        (Grammar(rules='start: r0+ "!"\nr0: "é" | /[x-z]/'), "éxy!", "éxy"),
        (Grammar(choices=["a\x7f\x01"]), "a\x7f\x01", "ab"),
        (Grammar(rules='\ufeffroot ::= "a" x\r\nx ::= "b"\r\n'), "ab", "aa"),
    ],
    ids=["regex", "choice", "GBNF", "Lark", "control characters", "from Windows"],
)
def test_a_clients_own_grammar_holds_after_reasoning_and_in_a_completion(
    language, monkeypatch, grammar, right, wrong
):
    monkeypatch.setattr(trial, "flaw", OWN_TRIAL)
    reasoning = "<think>Hm</think>"
    expected = Delta(reasoning="Hm", text=right)
    assert write(begin(language, grammar=grammar), reasoning + right) == (expected, False)
    prompt = job(grammar=grammar).prompt
    assert write(Answer(prompt, None, language), right) == (Delta(text=right), False)
    assert write(Answer(prompt, None, language), wrong)[1]


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        (Grammar(regex="[a"), "unclosed character class"),
        (Grammar(regex="[" + "a" * 5000), "^.{,200}unclosed character class$"),
        (Grammar(rules="root ::= missing"), "Rule 'missing' not found"),
        (Grammar(rules=_LONG_GBNF), "too complex"),
    ],
    ids=range(4),
)
def test_a_grammar_is_soon_rejected_with_its_reason(language, monkeypatch, grammar, reason):
    monkeypatch.setattr(trial, "flaw", OWN_TRIAL)
    with pytest.raises(RejectedError, match=reason):
        begin(language, grammar=grammar)


@pytest.mark.parametrize(
    "grammar",
    [
        Grammar(regex="(a"),
        Grammar(regex="a(?=b)"),
        Grammar(rules="root ::= missing"),
        Grammar(rules="start: missing"),
        Grammar(rules="no grammar at all"),
        Grammar(rules="root ::= " + "(" * 5000),
    ],
    ids=range(6),
)
def test_a_grammar_that_cannot_be_read_is_rejected(language, monkeypatch, capfd, grammar):
    monkeypatch.setattr(trial, "flaw", OWN_TRIAL)
    with pytest.raises(RejectedError, match="grammar cannot") as raised:
        begin(language, grammar=grammar)
    assert (raised.value.field, capfd.readouterr()) == ("grammar", ("", ""))
