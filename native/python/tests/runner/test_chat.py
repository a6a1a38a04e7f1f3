import dataclasses
import json
import random

import pytest
import tiny
from msgspec.structs import replace
from rig import job
from samples import NOW, TIDE

from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend import chat
from exo_runner.frontend.answers.formats import FORMATS
from exo_runner.frontend.control_tokens import unescape
from exo_runner.frontend.template import Template
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Message, Tool, ToolCall

HI = Message("user", "Hi")
ROUND_TRIP = [
    HI,
    Message(
        "assistant",
        "",
        reasoning="Hm",
        calls=[ToolCall("tide", '{"port":"Oban"}', "A"), ToolCall("now", "", "B")],
    ),
    Message("tool", "noon", call_id="B"),
    Message("tool", "high", call_id="A"),
]


def with_tools(marker, arguments="c.function.arguments | tojson"):
    """A template that shows all that it is given. mlx-lm takes the marker for its format's."""
    return (
        f"{{# {marker} #}}{{% for t in tools or [] %}}({{{{ t.function.description }}}})"
        "{% endfor %}{% for m in messages %}[{{ m.role }}]{{ m.reasoning_content }}{{ m.content }}"
        "{% if m.role == 'tool' %} from {{ m.name }} {{ m.tool_call_id }}{% endif %}"
        f"{{% for c in m.tool_calls %}}<{{{{ c.id }}}} {{{{ {arguments} }}}}>{{% endfor %}}"
        "{% endfor %}"
    )


@pytest.fixture
def template(random_model, tmp_path):
    def load(source=tiny.TEMPLATE, **settings):
        settings |= {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": source}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        (tmp_path / "tokenizer.json").write_bytes((random_model / "tokenizer.json").read_bytes())
        return Template(read_tokenizer(tmp_path))

    return load


def render(template, *messages, **settings):
    rendered = chat.render(replace(job(**settings).prompt, messages=list(messages)), template)
    return dataclasses.replace(
        rendered, context=unescape(rendered.context), escaped_beginning=rendered.beginning
    )


def each_turn(body, before="", messages="messages"):
    return f"{before}{{% for m in {messages} %}}{body}{{% endfor %}}[assistant]"


TURN = "[{{ m.role }}]{{ m.content }};"
SAID = "{{ messages[-1].content }} "
LATE = "m.role == 'system' and not loop.first"
# What templates do with a system message that is not the first.
LATER_SYSTEM = {
    "shows": each_turn(TURN),
    "refuses": each_turn(f"{{% if {LATE} %}}{{{{ raise_exception('no') }}}}{{% endif %}}{TURN}"),
    "drops": each_turn(f"{{% if not ({LATE}) %}}{TURN}{{% endif %}}"),
    "moves": each_turn(
        TURN,
        before=f"{{% for m in messages if m.role == 'system' %}}{TURN}{{% endfor %}}",
        messages="messages if m.role != 'system'",
    ),
}


def test_only_the_system_messages_at_the_start_merge(template):
    turns = [Message("system", "A"), Message("system", "B"), HI, Message("system", "")]
    rendered = render(template(), *turns, Message("system", "C"))
    assert rendered.text == "<s>[system]A\nB[user]Hi[system]C[assistant]"


@pytest.mark.parametrize("kind", LATER_SYSTEM)
def test_a_system_message_after_an_answer_asks_for_a_new_one(template, kind):
    turns = [HI, Message("assistant", "Oh"), Message("system", "S")]
    rendered = render(template(LATER_SYSTEM[kind]), *turns)
    fallback_text = "[system]S" if kind == "shows" else "[user][System message]\nS"
    assert (rendered.context, rendered.beginning) == (
        f"[user]Hi;[assistant]Oh;{fallback_text};[assistant]",
        "",
    )


@pytest.mark.parametrize("kind", LATER_SYSTEM)
def test_adding_a_message_changes_no_earlier_token(template, kind):
    own, rng = template(LATER_SYSTEM[kind]), random.Random(kind)

    def tokens(messages):
        prompt = replace(job(tools=[NOW]).prompt, messages=messages)
        text = chat.render(prompt, own).text.removesuffix("[assistant]")
        return own.control_tokens.encode(text, add_special_tokens=False)

    for _ in range(20):
        messages = [Message("system", "S"), HI][rng.randrange(2) :]
        for number in range(8):
            before, text = tokens(messages), rng.choice(["a", "</s>", "<b>"]) + str(number)
            call = Message("assistant", "", calls=[ToolCall("now", "{}", text)])
            messages += rng.choice(
                [
                    [Message("system", text)],
                    [Message("user", text)],
                    [Message("assistant", text), Message(rng.choice(["user", "system"]), text)],
                    [call, Message("tool", text, call_id=text)],
                ]
            )
            after = tokens(messages)
            assert after[: len(before)] == before, messages
            assert text.encode() in bytes(t for t in after[len(before) :] if t < 256)


def test_a_system_message_keeps_calls_and_results_together(template):
    turns = [*ROUND_TRIP[:3], Message("system", "S"), ROUND_TRIP[3]]
    text = render(template(with_tools("<arg_key>")), *turns).text
    assert text.endswith("[tool]high from tide A[tool]noon from now B[system]S")


def test_a_late_system_message_joins_a_result_if_a_turn_of_its_own_would_cost_the_reasoning(
    template,
):
    forgetful = with_tools("<arg_key>").replace(
        "{{ m.reasoning_content }}",
        "{{ m.reasoning_content if messages[-1].role == 'tool' }}"
        f"{{{{ raise_exception('no') if {LATE} }}}}",
    )
    text = render(template(forgetful), *ROUND_TRIP, Message("system", "S")).text
    assert "[assistant]Hm<A" in text
    assert text.endswith("[tool]noon\n\n[System message]\nS from now B")


@pytest.mark.parametrize(
    ("refused", "turns"),
    [
        ("m.role == 'user' and loop.index > 2 and loop.previtem.role == 'tool'", ROUND_TRIP),
        ("m.role == 'tool' and loop.previtem.role == 'user'", [HI, Message("tool", "noon")]),
        ("not m.content and not m.tool_calls", [Message("user", "noon"), Message("assistant", "")]),
    ],
    ids=["a user after a result", "a result without its call", "an empty answer"],
)
def test_no_history_leaves_a_conversation_stuck(template, refused, turns):
    check = f"{{{{ raise_exception('no') if {refused} }}}}"
    picky = template(with_tools("<arg_key>").replace("[{{ m.role }}]", check))
    assert picky.own_calls
    text = render(picky, *turns, Message("user", "Stop")).text
    assert text.index("noon") < text.index("Stop")


@pytest.mark.parametrize(("thinking", "shown"), [(None, "unset"), (True, "True"), (False, "False")])
def test_thinking_is_left_to_the_template_unless_the_caller_chooses(template, thinking, shown):
    own = template(
        SAID + "{{ enable_thinking | default('unset') }}",
        extra_special_tokens=["<think>", "</think>"],
    )
    assert own.reasoning_format
    assert render(own, HI, thinking=thinking).text == f"Hi {shown}"


def test_mistrals_reasoning_is_known_by_its_markers(template):
    own = template("[THINK]Hm[/THINK]")
    assert (own.reasoning_format.opener, own.reasoning_format.closer, own.reasons) == (
        "[THINK]",
        "[/THINK]",
        True,
    )


def with_calls(call, tools=""):
    return each_turn(
        "<|end_header_id|>{{ '\n\n' }}{{ m.content }}"
        f"{{% for c in m.tool_calls %}}{call}{{% endfor %}}",
        before=tools,
    )


def test_llama_gets_its_own_format_and_one_call_a_message(template):
    call = '{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}'
    llama = template(with_calls(call, "{{ tools | tojson }}"))
    assert llama.calls is FORMATS["llama3_json"]
    text = render(llama, *ROUND_TRIP).text
    assert text.index("Oban") < text.index("high") < text.index('"now"') < text.index("noon")


def test_deepseek_v31_is_told_of_tools_in_its_own_format(template):
    form = FORMATS["deepseek_v31"]
    deepseek = template(
        with_calls(form.head_of("{{ c.function.name }}") + "{{ c.function.arguments }}")
    )
    assert deepseek.calls is form
    text = render(deepseek, *ROUND_TRIP, tools=[TIDE]).text
    assert text.index("maxLength") < text.index(form.opener) < text.index(form.head_of("tide"))
    assert "<tool_" not in text


# As that of GPT-OSS, it shows some keywords of each parameter, and takes a default for a string.
TYPESCRIPT = with_tools("<|channel|> <|message|>") + (
    "{% for t in tools or [] %}{% for param_spec in t.function.parameters.properties.values() %}"
    "{{ param_spec | tojson }}"
    "{% if param_spec.default is defined %}{{ ' default ' + param_spec.default }}{% endif %}"
    "{% endfor %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("member", "shown"),
    [
        ({"enum": [1, 2], "default": 1}, '"type": ["1", "2"]} default 1'),
        ({"type": "string", "enum": ["m"], "default": "m"}, "} default m"),
        ({"anyOf": [{"type": "null"}], "default": None}, '[{"type": ["null"]}]} default null'),
        (
            {"allOf": [{"$ref": "#/$defs/Port"}]},
            '{"name": {"type": "string"}, "next": {"type": "object"}}',
        ),
    ],
)
def test_harmony_shows_a_schema_whole(template, member, shown):
    port = {"properties": {"name": {"type": "string"}, "next": {"$ref": "#/$defs/Port"}}}
    tool = Tool("f", json.dumps({"properties": {"a": member}, "$defs": {"Port": port}}))
    assert shown in render(template(TYPESCRIPT), HI, tools=[tool]).text


def test_references_to_references_stay_small(template):
    definitions = {
        str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcd"}}
        for n in range(30)
    }
    tool = Tool("f", json.dumps({"$ref": "#/$defs/0", "$defs": definitions}))
    assert 1000 < len(render(template(TYPESCRIPT), HI, tools=[tool]).text) < 200_000


@pytest.mark.parametrize(
    ("asked", "shown"),
    [
        ({"thinking": False}, "low"),
        ({"reasoning_effort": "none"}, "low"),
        ({"reasoning_effort": "minimal"}, "low"),
        ({"reasoning_effort": "xhigh"}, "high"),
        ({"thinking": True}, "medium"),
    ],
)
def test_harmony_gets_only_the_efforts_that_it_knows(template, asked, shown):
    harmony = template(SAID + "{# <|channel|> <|message|> #}{{ reasoning_effort }}")
    assert render(harmony, HI, **asked).text == f"Hi {shown}"


def test_a_final_assistant_message_is_continued_unless_it_calls(template):
    assert render(template(), HI, Message("assistant", "Oh")).text == "<s>[user]Hi[assistant]Oh"
    assert render(template(), *ROUND_TRIP[:2]).text.endswith("</tool_call>[assistant]")


def test_a_beginning_is_no_part_of_reasoning_that_the_template_opens(template):
    thinking = template(SAID + "{# </think> #}<think> ")
    assert render(thinking, HI).reasoning
    assert render(thinking, HI, Message("assistant", "Oh")).text == "Hi <think> </think>Oh"
    assert render(thinking, HI, Message("assistant", "<think>Hm")).text == "Hi <think> Hm"


def test_templates_get_the_requests_date_and_thinking_switch(template):
    dated = template(
        SAID + "{{ strftime_now('%d %b %Y') }} {{ enable_thinking }} {{ reasoning_effort }}"
    )
    rendered = render(dated, HI, date="2001-02-03", reasoning_effort="none")
    assert rendered.text == "Hi 03 Feb 2001 False none"


def test_a_model_without_a_template_gets_a_plain_transcript(template):
    assert render(template(None), HI).text == "user: Hi\nassistant:"


@pytest.mark.parametrize(
    ("marker", "name", "first", "second"),
    [
        ("<arg_key>", "glm47", "A", "B"),
        ("[TOOL_CALLS]", "mistral_list", "call00000", "call00001"),
        ("<|tool_calls_section_begin|>", "kimi_k2", "functions.tide:0", "functions.now:1"),
    ],
)
@pytest.mark.parametrize(
    "arguments",
    ["c.function.arguments | tojson", "c.function.arguments", "'' + c.function.arguments"],
)
def test_history_takes_the_form_that_a_template_expects(
    template, marker, name, first, second, arguments
):
    own = template(with_tools(marker, arguments))
    assert own.calls is FORMATS[name]
    assert render(own, *ROUND_TRIP, tools=[replace(TIDE, description="d")]).text == (
        f'(d)[user]Hi[assistant]Hm<{first} {{"port": "Oban"}}><{second} {{}}>'
        f"[tool]high from tide {first}[tool]noon from now {second}"
    )


def test_harmony_gets_one_call_a_message(template):
    harmony = template(with_tools("<|channel|> <|message|>"))
    assert harmony.calls is FORMATS["harmony"]
    text = render(harmony, *ROUND_TRIP).text
    assert text.endswith('"Oban"}>[tool]high from tide A[assistant]<B {}>[tool]noon from now B')
    begun = render(harmony, HI, Message("assistant", "Oh"))
    assert begun.beginning == "<|channel|>final<|message|>Oh"


def test_deepseeks_template_in_python_shows_tools_and_results(template):
    deepseek = template(None, chat_template_type="deepseek_v32")
    assert deepseek.calls is FORMATS["deepseek_v32"]
    text = render(deepseek, *ROUND_TRIP, tools=[TIDE, NOW]).text
    assert all(part in text for part in ["maxLength", '"true">Oban', "high</result>\n<result>noon"])


@pytest.mark.parametrize("source", [tiny.TEMPLATE, with_tools("no known format")])
def test_tools_are_described_to_a_model_that_has_no_format_for_them(template, source):
    text = render(template(source), *ROUND_TRIP, tools=[TIDE]).text
    assert text.index("[system]") < text.index("maxLength") < text.index("[user]Hi")
    assert '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call>' in text
    assert "[user]<tool_response>\nhigh\n</tool_response>\n<tool_response>\nnoon" in text


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
        "{{ raise_exception('take turns') }}{% endif %}[{{ m.content }}]{% endfor %}",
        "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}",
    ],
)
def test_a_template_that_takes_only_alternating_turns_misses_nothing(template, source):
    turns = [Message("system", "S"), HI, Message("assistant", "A"), HI, HI]
    assert render(template(source), *turns).text == "[S\n\nHi][A][Hi\n\nHi]"


@pytest.mark.parametrize("arguments", ["[1]", "{", "[" * 5000], ids=range(3))
def test_odd_history_is_shown_all_the_same(template, arguments):
    call = Message("assistant", "", calls=[ToolCall("tide", arguments)])
    turns = [Message("tool", "stray"), call, Message("tool", "high"), Message("tool", "extra")]
    text = render(template(with_tools("<arg_key>")), *turns).text
    assert all(part in text for part in ["stray", '{"input": ', "high from tide call_0", "extra"])


def test_a_template_that_is_cut_short_is_named_and_the_messages_are_not_blamed(template):
    whole = each_turn(TURN, before="{% set unused = 1 %}Be kind.")
    for end in range(5, whole.index("[assistant]"), 4):
        with pytest.raises(RejectedError, match=r"restore chat_template\.jinja") as caught:
            render(template(whole[:end]), Message("user", "Hi"))
        assert caught.value.field == "model"


def test_no_messages_are_a_rejection(template):
    with pytest.raises(RejectedError, match="no messages"):
        render(template())
