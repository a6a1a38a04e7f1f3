"""Puts a conversation in the form that a chat template expects."""

import itertools
import json
from collections.abc import Iterator

from msgspec.structs import replace

from exo_runner.protocol.messages import Message, ToolCall

from .answers.formats import HARMONY, JSON, LLAMA, CallFormat
from .template import REASONING_KEYS, Template, Turn


def with_later_system_messages(
    messages: list[Message], template: Template, own: CallFormat | None
) -> list[Message]:
    """Each stays in its place, so that the prefix cache still holds all that came before it.

    If the template has no such turn, it becomes a user turn.
    """
    placed: list[Message] = []
    for message in _paired(list(_results_first(messages)), ""):
        fallback_text = f"[System message]\n{message.content}"
        after_result = own and placed and placed[-1].role == "tool"
        if message.role != "system" or (message.content and template.takes_later_system_messages):
            placed.append(message)
        elif message.content and after_result and not template.takes_user_after_result:
            placed[-1] = replace(placed[-1], content=f"{placed[-1].content}\n\n{fallback_text}")
        elif message.content:
            placed.append(Message("user", fallback_text))
    return placed


def _results_first(messages: list[Message]) -> Iterator[Message]:
    """No template takes a turn between a call and its results."""
    for _, run in itertools.groupby(messages, lambda message: message.role in ("system", "tool")):
        yield from sorted(run, key=lambda message: message.role == "system")


def with_own_calls(messages: list[Message], own: CallFormat, *, as_text: bool) -> list[Turn]:
    """For a template that shows calls and results. Some take arguments only `as_text`."""
    messages = _paired(messages, own.ids)
    if own is HARMONY or own is LLAMA:
        messages = _one_call_each(messages)
    turns = [_turn(message) for message in messages]
    for turn, message in zip(turns, messages, strict=True):
        if message.role == "tool":
            turn.update(name=message.name, tool_call_id=message.call_id)
        if message.calls:
            turn["tool_calls"] = [_entry(call, as_text=as_text) for call in message.calls]
    return turns


def with_written_calls(messages: list[Message]) -> list[Turn]:
    """For any other template: calls are the assistant's text, and their results are the user's."""
    turns = []
    for are_results, run in itertools.groupby(_paired(messages, ""), lambda m: m.role == "tool"):
        if are_results:
            results = [f"<tool_response>\n{message.content}\n</tool_response>" for message in run]
            turns.append({"role": "user", "content": "\n".join(results)})
            continue
        for message in run:
            parts = filter(None, [message.content, *map(_written, message.calls)])
            turns.append(_turn(replace(message, content="\n".join(parts))))
    return turns


def alternating(turns: list[Turn]) -> list[Turn]:
    """The user speaks first, neither side speaks twice in a row, and results are answered."""
    merged: list[Turn] = []
    for turn in turns:
        if turn["role"] == "assistant" and not (turn["content"] or "tool_calls" in turn):
            continue
        last = merged[-1] if merged else {"role": "system"}
        if last["role"] == "system" and turn["role"] == "assistant":
            merged.append({"role": "user", "content": ""})
        if (last["role"], turn["role"]) == ("tool", "user"):
            merged[-1] = last | {"content": f"{last['content']}\n\n{turn['content']}"}
        elif merged and last["role"] == turn["role"] != "tool" and "tool_calls" not in last:
            merged[-1] = last | turn | {"content": f"{last['content']}\n\n{turn['content']}"}
        else:
            merged.append(turn)
    return merged


def without_system(turns: list[Turn]) -> list[Turn]:
    return alternating([t | {"role": "user"} if t["role"] == "system" else t for t in turns])


def _turn(message: Message) -> Turn:
    turn: Turn = {"role": message.role, "content": message.content}
    if message.name:
        turn["name"] = message.name
    if message.reasoning:
        turn |= dict.fromkeys(REASONING_KEYS, message.reasoning)
    return turn


def _paired(messages: list[Message], ids: str) -> list[Message]:
    """Gives each call an id, and each result that id and the tool's name.

    Results are put in the order of their calls, which is all that most templates show of the pairs.
    """
    paired: list[Message] = []
    numbers = itertools.count()
    for are_results, run in itertools.groupby(messages, lambda message: message.role == "tool"):
        if not are_results:
            for message in run:
                sent = message.calls
                calls = [_identified(call, next(numbers), ids) for call in sent]
                paired.append(replace(message, calls=calls))
        elif paired:
            paired += _in_order(list(run), sent, paired[-1].calls)
        else:
            paired += run
    return paired


def _identified(call: ToolCall, number: int, form: str) -> ToolCall:
    own = form.format(name=call.name, number=number)
    return replace(call, id=own or call.id or f"call_{number}")


def _in_order(results: list[Message], sent: list[ToolCall], calls: list[ToolCall]) -> list[Message]:
    """`sent` has the calls with the client's ids. A result with none of those goes by its place."""
    place_of = {call.id: place for place, call in enumerate(sent)}
    places = [place_of.get(result.call_id, n) for n, result in enumerate(results)]
    ordered = []
    for place, result in sorted(zip(places, results, strict=True), key=lambda pair: pair[0]):
        if place < len(calls):
            call = calls[place]
            result = replace(result, name=result.name or call.name, call_id=call.id or "")
        ordered.append(result)
    return ordered


def _one_call_each(messages: list[Message]) -> list[Message]:
    """For templates that take one call a message, and beside it at most reasoning."""
    spread: list[Message] = []
    unshown: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.calls:
            unshown = {call.id: call for call in message.calls[1:]}
            said = "\n".join(filter(None, [message.reasoning, message.content]))
            message = replace(message, content="", reasoning=said, calls=message.calls[:1])
        elif call := unshown.pop(message.call_id, None):
            spread.append(Message("assistant", "", calls=[call]))
        spread.append(message)
    return spread


def _entry(call: ToolCall, *, as_text: bool) -> Turn:
    arguments = _arguments(call)
    shown = json.dumps(arguments, ensure_ascii=False) if as_text else arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": shown}}


def _written(call: ToolCall) -> str:
    body = json.dumps({"name": call.name, "arguments": _arguments(call)}, ensure_ascii=False)
    return f"{JSON.opener}\n{body}\n{JSON.closer}"


def _arguments(call: ToolCall) -> dict[str, object]:
    """Clients send back whatever some model once wrote."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        arguments = call.arguments
    return arguments if isinstance(arguments, dict) else {"input": arguments}
