"""What a model's chat template can show, found by trying it. Names of models say too little."""

import re
from functools import cached_property, partial
from typing import Any

from jinja2 import TemplateSyntaxError

from .answers import formats, reasoning_format
from .answers.formats import CallFormat
from .answers.reasoning_format import ReasoningFormat
from .control_tokens import ControlTokens

Turn = dict[str, Any]
# Templates differ in which of these they read.
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")

# The node checks the same signs, for model cards.
_SIGNS_OF_REASONING = re.compile(
    r"think>|THINK]|enable_thinking|reasoning_content|reasoning_effort"
)

_QUESTION = [{"role": "system", "content": "x_system"}, {"role": "user", "content": "x_user"}]
_FOLLOW_UP = [{"role": "assistant", "content": "x_answer"}, {"role": "user", "content": "x_again"}]
_REASONING = dict.fromkeys(REASONING_KEYS, "x_thought")
_PARAMETERS = {
    "type": "object",
    "properties": {"x_key": {"type": "string", "description": "x"}},
    "$defs": {"x_definition": {"type": "string"}},
}
_TOOL = {
    "type": "function",
    "function": {"name": "x_tool", "description": "x_purpose", "parameters": _PARAMETERS},
}


class Template:
    def __init__(self, tokenizer: Any) -> None:  # noqa: ANN401
        self._tokenizer = tokenizer

    @property
    def exists(self) -> bool:
        return bool(self._tokenizer.has_chat_template)

    @property
    def source(self) -> str:
        """Empty for one of mlx-lm's templates in Python."""
        source = self._tokenizer.chat_template
        return source if isinstance(source, str) else ""

    def render(self, turns: list[Turn], **options: object) -> str:
        """A template can raise anything."""
        if not self.exists:
            return "".join(f"{turn['role']}: {turn['content']}\n" for turn in turns) + "assistant:"
        # mlx-lm's wrapper would switch thinking on wherever the vocabulary has its markers.
        apply = self._tokenizer._chat_template or partial(
            self._tokenizer._tokenizer.apply_chat_template, tokenize=False
        )
        text: str = apply(turns, add_generation_prompt=True, **options)
        return text

    @cached_property
    def control_tokens(self) -> ControlTokens:
        markers = (
            [self.reasoning_format.opener, self.reasoning_format.closer]
            if self.reasoning_format
            else []
        )
        shown = self._try_round_trip(as_text=self.wants_argument_text)
        return ControlTokens(self._tokenizer, "\n".join([self.source, shown, *markers]))

    @cached_property
    def reasoning_format(self) -> ReasoningFormat | None:
        tokenizer = self._tokenizer
        if "<|channel|>" in self.source and reasoning_format.HEADER_END in self.source:
            return reasoning_format.HARMONY
        if tokenizer.response_initial_state == "header":
            return reasoning_format.MUSE
        if tokenizer.has_thinking:
            ignored = tokenizer.structural_markers
            return ReasoningFormat(tokenizer.think_start, tokenizer.think_end, ignored=ignored)
        known = (reasoning_format.THINK_TAGS, reasoning_format.MISTRAL)
        return next((each for each in known if each.closer in self.source), None)

    @property
    def reasons(self) -> bool:
        """Models that never reason may have the markers in their vocabulary all the same."""
        if self.reasoning_format is None:
            return False
        return bool(
            self.reasoning_format.envelope or _SIGNS_OF_REASONING.search(self.source or "think>")
        )

    @cached_property
    def syntax_error(self) -> str:
        try:
            self.render(_QUESTION)
        except Exception as error:
            return str(error) if isinstance(error, TemplateSyntaxError) else ""
        return ""

    @cached_property
    def drops_user(self) -> bool:
        """A file that was cut short between two blocks is still a template."""
        try:
            return not any("x_user" in self.render(each) for each in (_QUESTION[1:], _QUESTION))
        except Exception:
            return False

    @cached_property
    def drops_system(self) -> bool:
        text = self._try(_QUESTION)
        return "x_user" in text and "x_system" not in text

    @cached_property
    def takes_later_system_messages(self) -> bool:
        """Whether one is a turn in its place. Templates also refuse it, drop it or move it up."""
        later = {"role": "system", "content": "x_later"}
        for before in ([*_QUESTION, *_FOLLOW_UP], [*_QUESTION[1:], *_FOLLOW_UP]):
            history, _, opening = self._try(before).partition("x_again")
            text = self._try([*before, later])
            if not (text.startswith(f"{history}x_again") and text.endswith(f"x_later{opening}")):
                return False
        return True

    @cached_property
    def takes_user_after_result(self) -> bool:
        """Whether that leaves the call as it was. Templates also refuse, or drop its reasoning."""
        as_text = self.wants_argument_text
        history = self._try_round_trip(as_text=as_text).partition("x_result")[0]
        return self._try_round_trip(_FOLLOW_UP[1], as_text=as_text).startswith(history)

    @cached_property
    def shows_tools(self) -> bool:
        return "x_purpose" in self._try_round_trip(as_text=self.wants_argument_text)

    @cached_property
    def hides_definitions(self) -> bool:
        """Whether it shows a tool's schema without what the references in that lead to."""
        shown = self._try_round_trip(as_text=self.wants_argument_text)
        return self.shows_tools and "x_definition" not in shown

    @cached_property
    def own_calls(self) -> CallFormat | None:
        """The model's own format, if it is known, and the template shows calls and results."""
        shown = self._try_round_trip(as_text=self.wants_argument_text)
        if "x_value" not in shown or "x_result" not in shown:
            return None
        if formats.DEEPSEEK_V31.head_of("x_tool") in shown:  # Its tools go in the system message.
            return formats.DEEPSEEK_V31
        if not self.shows_tools:
            return None
        if self.reasoning_format is reasoning_format.HARMONY:
            return formats.HARMONY
        if f"<|end_header_id|>\n\n{formats.LLAMA.head_of('x_tool')}" in shown:
            return formats.LLAMA
        name = self._tokenizer.init_kwargs.get("tool_parser_type")
        if name == "mistral" and "[ARGS]" not in shown:
            name = "mistral_list"
        for unknown_to_mlx_lm in ("deepseek_v32", "deepseek_v4"):
            if formats.FORMATS[unknown_to_mlx_lm].opener in shown:
                name = unknown_to_mlx_lm
        return formats.FORMATS.get(name)

    @property
    def calls(self) -> CallFormat:
        return self.own_calls or formats.JSON

    @cached_property
    def wants_argument_text(self) -> bool:
        shown = self._try_round_trip(as_text=False)
        return "x_value" not in shown or "{'x_key'" in shown

    def _try_round_trip(self, *following: Turn, as_text: bool) -> str:
        arguments = '{"x_key": "x_value"}' if as_text else {"x_key": "x_value"}
        function = {"name": "x_tool", "arguments": arguments}
        call = {"id": "call00000", "type": "function", "function": function}
        turns: list[Turn] = [
            {"role": "assistant", "content": "", "tool_calls": [call]} | _REASONING,
            {"role": "tool", "content": "x_result", "name": "x_tool", "tool_call_id": call["id"]},
            *following,
        ]
        with_system = self._try([*_QUESTION, *turns], tools=[_TOOL])
        return with_system or self._try([*_QUESTION[1:], *turns], tools=[_TOOL])

    def _try(self, turns: list[Turn], **options: object) -> str:
        try:
            return self.render(turns, **options)
        except Exception:
            return ""
