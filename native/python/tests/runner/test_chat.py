import json
from dataclasses import replace

import pytest
import tiny
from rig import job
from samples import NOW, TIDE

from exo_runner import chat
from exo_runner.answers.formats import FORMATS
from exo_runner.language import read_tokenizer
from exo_runner.protocol import Message, RejectedError, ToolCall
from exo_runner.template import Template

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
    return chat.render(replace(job(**settings).prompt, messages=list(messages)), template)


def test_system_messages_merge(template):
    turns = [Message("system", "A"), HI, Message("system", ""), Message("system", "B")]
    assert render(template(), *turns).text == "<s>[system]A\nB[user]Hi[assistant]"


def test_a_final_assistant_message_is_continued_unless_it_calls(template):
    assert render(template(), HI, Message("assistant", "Oh")).text == "<s>[user]Hi[assistant]Oh"
    assert render(template(), *ROUND_TRIP[:2]).text.endswith("</tool_call>[assistant]")


def test_a_beginning_is_no_part_of_reasoning_that_the_template_opens(template):
    thinking = template("{# </think> #}<think> ")
    assert render(thinking, HI).reasoning
    assert render(thinking, HI, Message("assistant", "Oh")).text == "<think> </think>Oh"
    assert render(thinking, HI, Message("assistant", "<think>Hm")).text == "<think> Hm"


def test_templates_get_the_requests_date_and_thinking_switch(template):
    dated = template("{{ strftime_now('%d %b %Y') }} {{ enable_thinking }} {{ reasoning_effort }}")
    rendered = render(dated, HI, date="2001-02-03", reasoning_effort="none")
    assert rendered.text == "03 Feb 2001 False none"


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


def test_no_messages_are_a_rejection(template):
    with pytest.raises(RejectedError, match="no messages"):
        render(template())
