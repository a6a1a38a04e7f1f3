import anthropic
import pytest
from cases import (
    CALLER,
    FRANCE,
    SMALL,
    TOO_LONG,
    WEATHER,
    WEATHER_QUESTION,
    WEATHER_RESULT,
    City,
    user,
)

GREEDY = {"extra_body": {"temperature": 0}}
TOOLS = [
    {
        "name": WEATHER["name"],
        "description": WEATHER["description"],
        "input_schema": WEATHER["parameters"],
    }
]


@pytest.fixture(params=["whole", "streamed"])
def ask(request, claude):
    def ask(**fields):
        fields = {"max_tokens": 64, **GREEDY, **fields}
        if request.param == "whole":
            return claude.messages.create(**fields)
        with claude.messages.stream(**fields) as stream:
            return stream.get_final_message()

    return ask


def test_stop_reasons_and_usage_are_true(claude, ask):
    question = {"model": SMALL, "system": "Answer in one sentence. " * 8, "messages": user(FRANCE)}
    cut = ask(**question, max_tokens=2)
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)

    stopped = ask(**question, stop_sequences=["France is"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "France is")
    assert stopped.content[0].text == "The capital of "
    assert stopped.usage.cache_read_input_tokens > 0
    read = stopped.usage.input_tokens + stopped.usage.cache_read_input_tokens
    assert claude.messages.count_tokens(**question).input_tokens == read


def test_tool_round_trip(ask):
    messages = user(WEATHER_QUESTION)
    first = ask(model=CALLER, messages=messages, tools=TOOLS)
    [call] = first.content
    assert (first.stop_reason, call.name, call.input) == (
        "tool_use",
        "get_weather",
        {"city": "Oban"},
    )

    result = {"type": "tool_result", "tool_use_id": call.id, "content": WEATHER_RESULT}
    messages += [{"role": "assistant", "content": first.content}, *user([result])]
    second = ask(model=CALLER, messages=messages, tools=TOOLS)
    assert second.stop_reason == "end_turn"
    assert "17" in second.content[0].text


def test_the_tool_runner(claude):
    asked = []

    @anthropic.beta_tool
    def get_weather(city: str) -> str:
        """Get the current temperature in a city."""
        asked.append(city)
        return WEATHER_RESULT

    last = claude.beta.messages.tool_runner(
        model=CALLER, max_tokens=64, messages=user(WEATHER_QUESTION), tools=[get_weather], **GREEDY
    ).until_done()
    assert asked == ["Oban"]
    assert "17" in last.content[0].text


def test_a_forced_call_with_thinking(ask):
    reply = ask(
        model=SMALL,
        messages=user("Hello."),
        max_tokens=2048,
        thinking={"type": "enabled", "budget_tokens": 1024},
        tools=[{"name": "city", "input_schema": City.model_json_schema()}],
        tool_choice={"type": "tool", "name": "city"},
    )
    assert reply.stop_reason == "tool_use"
    City.model_validate(reply.content[-1].input)


def test_the_parsing_helper(claude):
    class Verdict(anthropic.BaseModel):
        is_true: bool

    reply = claude.messages.parse(
        model=SMALL, max_tokens=64, messages=user("Is Paris in France?"), output_format=Verdict
    )
    assert isinstance(reply.parsed_output, Verdict)


def test_models(claude):
    assert SMALL in {model.id for model in claude.models.list()}
    assert claude.models.retrieve(SMALL).id == SMALL


def test_errors(claude, ask):
    assert claude.messages.count_tokens(model=SMALL, messages=user(TOO_LONG)).input_tokens > 18000
    with pytest.raises(
        anthropic.BadRequestError, match=r"prompt is too long: 180\d\d tokens > 8192 maximum"
    ):
        ask(model=SMALL, messages=user(TOO_LONG))
    with pytest.raises(anthropic.NotFoundError, match=SMALL):
        ask(model=SMALL[:-1], messages=user("Hi"))
    with pytest.raises(anthropic.AuthenticationError):
        claude.with_options(api_key="wrong").messages.count_tokens(model=SMALL, messages=user("Hi"))
