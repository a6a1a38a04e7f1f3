"""What editors, agents and scripts use beyond a plain chat."""

import json
import re
from typing import Literal

import httpx
import openai
import pydantic
import pytest
from cases import CALLER, SMALL, WEATHER, user

BEFORE = 'def area(width, height):\n    """Return the area of a rectangle."""\n    return '
AFTER = "\n\n\nprint(area(2, 3))\n"
LONG_CITY = "What is the temperature in Llanfairpwllgwyngyll right now?"


@pytest.fixture
def post(url, key):
    def send(path, **body):
        headers = {"x-api-key": key}
        return httpx.post(url + path, json=body, headers=headers, timeout=600).raise_for_status()

    return lambda path, **body: send(path, **body).json()


def test_the_middle_of_a_function_is_filled_in_on_every_route(gpt, llama, post):
    completion = gpt.completions.create(model=CALLER, prompt=BEFORE, suffix=AFTER, temperature=0)
    middle = completion.choices[0].text
    assert middle.split("\n")[0].replace(" ", "") == "width*height"
    options = {"temperature": 0, "num_predict": 16}
    assert llama.generate(CALLER, BEFORE, AFTER, options=options).response == middle
    fields = {"input_prefix": BEFORE, "input_suffix": AFTER, "temperature": 0, "n_predict": 16}
    assert post("/infill", model=CALLER, **fields)["content"] == middle
    with pytest.raises(openai.BadRequestError, match="filling in the middle"):
        gpt.completions.create(model=SMALL, prompt=BEFORE, suffix=AFTER)


def test_the_sdks_put_streamed_arguments_together(gpt, claude):
    ask = {"model": CALLER, "temperature": 0}
    tools = [{"type": "function", "function": WEATHER}]
    whole = gpt.chat.completions.create(messages=user(LONG_CITY), tools=tools, **ask)
    arguments = whole.choices[0].message.tool_calls[0].function.arguments

    chunks = gpt.chat.completions.create(messages=user(LONG_CITY), tools=tools, stream=True, **ask)
    chat = [call.function.arguments for c in chunks for call in c.choices[0].delta.tool_calls or []]
    tools = [{"type": "function", "strict": False, **WEATHER}]
    events = gpt.responses.create(input=LONG_CITY, tools=tools, stream=True, **ask)
    responses = [event.delta for event in events if event.type.endswith("arguments.delta")]
    tool = {"name": WEATHER["name"], "description": WEATHER["description"]}
    with claude.messages.stream(
        model=CALLER,
        messages=user(LONG_CITY),
        tools=[tool | {"input_schema": WEATHER["parameters"]}],
        max_tokens=99,
        extra_body={"temperature": 0},
    ) as stream:
        messages = [event.partial_json for event in stream if event.type == "input_json"]
        assert stream.get_final_message().content[-1].input == json.loads(arguments)

    for pieces in (chat, responses, messages):
        assert len(pieces) > 3
        assert "".join(pieces) == arguments


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"guided_regex": r"\d{3}-[A-F]{2}"}, r"\d{3}-[A-F]{2}"),
        ({"structured_outputs": {"choice": ["ebb", "flood"]}}, "ebb|flood"),
        ({"grammar": 'root ::= "tide " [1-9] "m"'}, "tide [1-9]m"),
    ],
)
def test_constraints(gpt, constraint, pattern):
    reply = gpt.chat.completions.create(model=SMALL, messages=user("Hi"), extra_body=constraint)
    assert re.fullmatch(pattern, reply.choices[0].message.content)


def test_pydantics_unions_and_dicts_work_and_a_set_is_refused_by_its_path(gpt):
    class Ebb(pydantic.BaseModel):
        kind: Literal["ebb"]

    class Flood(pydantic.BaseModel):
        kind: Literal["flood"]

    class Log(pydantic.BaseModel):
        tide: Ebb | Flood = pydantic.Field(discriminator="kind")
        calm: dict[Literal["am", "pm"], bool]

    class Tags(pydantic.BaseModel):
        tags: set[str]

    ask = {"model": SMALL, "messages": user("Log the tide."), "temperature": 0, "max_tokens": 200}
    assert gpt.chat.completions.parse(response_format=Log, **ask).choices[0].message.parsed
    with pytest.raises(openai.BadRequestError, match="uniqueItems at #/properties/tags"):
        gpt.chat.completions.parse(response_format=Tags, **ask)


def test_tokens_go_there_and_back_and_are_scored(gpt, post):
    text = "The capital of France is Paris"
    tokens = post("/tokenize", model=SMALL, prompt=text)["tokens"]
    assert post("/detokenize", model=SMALL, tokens=tokens)["prompt"] == text
    echoed = post(
        "/v1/completions", model=SMALL, prompt=tokens, echo=True, logprobs=1, max_tokens=0
    )
    [choice] = echoed["choices"]
    first, *scores = choice["logprobs"]["token_logprobs"]
    assert (choice["text"], first, len(scores)) == (text, None, len(tokens) - 1)
    assert -2 < scores[-1] < 0

    ask = {"model": SMALL, "messages": user("Say hi."), "max_tokens": 40, "temperature": 0}
    for ending in ({"ignore_eos": True}, {"min_tokens": 40}):
        assert gpt.chat.completions.create(extra_body=ending, **ask).usage.completion_tokens == 40
