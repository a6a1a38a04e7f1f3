import datetime
import time

import ollama
import pytest
from cases import (
    CALLER,
    EMBEDDER,
    FRANCE,
    IS_GGUF,
    SMALL,
    TOO_LONG,
    WEATHER_QUESTION,
    WEATHER_RESULT,
    City,
    reference_vectors,
    user,
)

GREEDY = {"temperature": 0, "num_predict": 64}


def get_weather(city: str) -> str:
    """Get the current temperature in a city.

    Args:
        city: The name of the city
    """
    assert city == "Oban"
    return WEATHER_RESULT


def test_generate(llama):
    model = SMALL if IS_GGUF else f"{SMALL}:latest"
    ask = {"model": model, "prompt": FRANCE, "options": GREEDY | {"num_predict": 6}}
    whole = llama.generate(**ask)
    pieces = list(llama.generate(**ask, stream=True))
    assert "Paris" in whole.response
    assert "".join(piece.response for piece in pieces) == whole.response
    assert (pieces[-1].done_reason, pieces[-1].eval_count) == ("length", 6)
    assert 0 < whole.eval_duration < 2 * whole.total_duration

    raw = llama.generate(SMALL, "1, 2, 3,", raw=True, options=GREEDY | {"stop": [" 6"]})
    assert raw.response == " 4, 5,"


@pytest.mark.parametrize("streamed", [False, True])
def test_tool_round_trip(llama, streamed):
    def ask(messages):
        reply = llama.chat(CALLER, messages, tools=[get_weather], options=GREEDY, stream=streamed)
        pieces = [piece.message for piece in (reply if streamed else [reply])]
        return ollama.Message(
            role="assistant",
            content="".join(piece.content for piece in pieces),
            tool_calls=[call for piece in pieces for call in piece.tool_calls or []],
        )

    messages = user(WEATHER_QUESTION)
    first = ask(messages)
    [call] = first.tool_calls
    result = get_weather(**call.function.arguments)
    messages += [first, {"role": "tool", "tool_name": call.function.name, "content": result}]
    assert "17" in ask(messages).content


def test_format(llama):
    reply = llama.chat(SMALL, user(FRANCE), format=City.model_json_schema())
    City.model_validate_json(reply.message.content)


def test_embeddings_match_the_reference(llama):
    texts, vectors = reference_vectors()
    assert list(llama.embed(EMBEDDER, texts).embeddings) == vectors
    assert llama.embeddings(EMBEDDER, texts[0]).embedding == vectors[0]
    with pytest.raises(ollama.ResponseError, match="400"):
        llama.embed(EMBEDDER, TOO_LONG, truncate=False)


def test_models(llama):
    assert {SMALL, CALLER, EMBEDDER} <= {model.model for model in llama.list().models}
    assert llama.show(SMALL).modelinfo["llama.context_length"] == 8192
    assert llama.show(EMBEDDER).capabilities == ["embedding"]
    assert [step.status for step in llama.pull(SMALL, stream=True)][-1] == "success"
    with pytest.raises(ollama.ResponseError, match="exo pull nobody/nothing") as raised:
        llama.chat("nobody/nothing", user("Hi"))
    assert raised.value.status_code == 404


def test_create_copy_and_delete(llama):
    llama.create("mario", from_=SMALL, system="You are Mario.", parameters={"num_predict": 2})
    assert llama.copy("mario", "luigi").status == "success"
    assert llama.delete("mario").status == "success"
    assert "luigi:latest" in {model.model for model in llama.list().models}
    shown = llama.show("luigi")
    assert "<|im_start|>" in shown.template
    assert "You are Mario." in shown.modelfile
    assert shown.parameters.split()[:2] == ["num_predict", "2"]
    assert llama.chat("luigi:latest", user(FRANCE), options={"temperature": 0}).eval_count == 2
    llama.delete("luigi")
    with pytest.raises(ollama.ResponseError, match="404"):
        llama.show("luigi")


def test_keep_alive(llama):
    def minutes_left():
        now = datetime.datetime.now(datetime.UTC)
        ends = [model.expires_at for model in llama.ps().models if model.model == EMBEDDER]
        return (ends[0] - now).total_seconds() / 60 if ends else None

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, minutes_left()
            time.sleep(0.1)

    assert llama.generate(EMBEDDER, keep_alive="1h").done_reason == "load"
    wait_until(lambda: 50 < minutes_left() <= 60)
    assert llama.generate(EMBEDDER, keep_alive=0).done_reason == "unload"
    wait_until(lambda: minutes_left() is None)
