"""What a model's chat template can show, found by trying it. Names of models say too little."""

import re
from functools import cached_property
from typing import Any

from .answers import formats, thoughts
from .answers.formats import CallFormat
from .answers.thoughts import Thoughts

Turn = dict[str, Any]

# storage/models has the same signs, for a card.
_SIGNS_OF_REASONING = re.compile("think>|enable_thinking|reasoning_content|reasoning_effort")

_QUESTION = [{"role": "system", "content": "x_system"}, {"role": "user", "content": "x_user"}]
_PARAMETERS = {"type": "object", "properties": {"x_key": {"type": "string", "description": "x"}}}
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
        text: str = self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **options
        )
        return text

    @cached_property
    def thoughts(self) -> Thoughts | None:
        tokenizer = self._tokenizer
        if "<|channel|>" in self.source and thoughts.HEADER_END in self.source:
            return thoughts.HARMONY
        if tokenizer.response_initial_state == "header":
            return thoughts.MUSE
        if tokenizer.has_thinking:
            ignored = tokenizer.structural_markers
            return Thoughts(tokenizer.think_start, tokenizer.think_end, ignored=ignored)
        return thoughts.THINK_TAGS if thoughts.THINK_TAGS.closer in self.source else None

    @property
    def reasons(self) -> bool:
        """Models that never reason may have the markers in their vocabulary all the same."""
        if self.thoughts is None:
            return False
        return bool(self.thoughts.envelope or _SIGNS_OF_REASONING.search(self.source or "think>"))

    @cached_property
    def drops_system(self) -> bool:
        text = self._try(_QUESTION)
        return "x_user" in text and "x_system" not in text

    @cached_property
    def own_calls(self) -> CallFormat | None:
        """The model's own format, if it is known, and the template shows tools and their use."""
        shown = self._try_round_trip(as_text=self.wants_argument_text)
        if not all(word in shown for word in ("x_purpose", "x_value", "x_result")):
            return None
        if self.thoughts is thoughts.HARMONY:
            return formats.HARMONY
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

    def _try_round_trip(self, *, as_text: bool) -> str:
        arguments = '{"x_key": "x_value"}' if as_text else {"x_key": "x_value"}
        function = {"name": "x_tool", "arguments": arguments}
        call = {"id": "call00000", "type": "function", "function": function}
        turns: list[Turn] = [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "x_result", "name": "x_tool", "tool_call_id": call["id"]},
        ]
        with_system = self._try([*_QUESTION, *turns], tools=[_TOOL])
        return with_system or self._try([*_QUESTION[1:], *turns], tools=[_TOOL])

    def _try(self, turns: list[Turn], **options: object) -> str:
        try:
            return self.render(turns, **options)
        except Exception:
            return ""
