"""One call, as each family writes it."""

import json

from exo_runner.frontend.answers import reasoning_format
from exo_runner.protocol.messages import Tool

TIDE = Tool(
    "tide",
    json.dumps(
        {
            "type": "object",
            "properties": {
                "days": {"anyOf": [{"$ref": "#/$defs/Few"}, {"type": "null"}]},
                "port": {"type": "string", "maxLength": 8},
                "units": {"type": "array", "items": {"enum": ["m", "ft"]}, "maxItems": 2},
            },
            "required": ["port"],
            "$defs": {"Few": {"type": "integer", "minimum": 1, "maximum": 9}},
        }
    ),
)
NOW = Tool("now", '{"type": "object", "properties": {}, "additionalProperties": false}')

ARGUMENTS = {"days": 2, "port": " Öban", "units": ["m"]}
_JSON = json.dumps(ARGUMENTS, ensure_ascii=False)
_BARE = {"days": "2", "port": " Öban", "units": '["m"]'}


def _tags(head, argument, tail):
    quoted = {key: str(key == "port").lower() for key in _BARE}
    return head + "".join(argument.format(k, v, quoted[k]) for k, v in _BARE.items()) + tail


def _dsml(tag):
    return _tags(
        f'<@{tag}>\n<@invoke name="tide">\n',
        '<@parameter name="{0}" string="{2}">{1}</@parameter>\n',
        f"</@invoke>\n</@{tag}>",
    ).replace("@", "\uff5cDSML\uff5c")


_GLM = _tags(
    "<tool_call>tide\n", "<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>\n", "</tool_call>"
)
_BRACES = 'call:tide{days:2,port:" Öban",units:["m"]}'

CALLS = {
    "json_tools": f'<tool_call>\n{{"name": "tide", "arguments": {_JSON}}}\n</tool_call>',
    "qwen3_coder": _tags(
        "<tool_call>\n<function=tide>\n",
        "<parameter={}>\n{}\n</parameter>\n",
        "</function>\n</tool_call>",
    ),
    "llama3_json": f'<|python_tag|>{{"name": "tide", "parameters": {_JSON}}}',
    "deepseek_v31": "<@tool_calls_begin@><@tool_call_begin@>tide<@tool_sep@>{}<@tool_call_end@>"
    "<@tool_calls_end@>".replace("@", "\uff5c")
    .replace("_", "\u2581")
    .format(_JSON),
    "glm47": _GLM,
    "laguna": _GLM.replace("\n", ""),
    "longcat": _GLM.replace("<", "<longcat_").replace("<longcat_/", "</longcat_"),
    "minimax_m2": _tags(
        '<minimax:tool_call>\n<invoke name="tide">\n',
        '<parameter name="{}">{}</parameter>\n',
        "</invoke>\n</minimax:tool_call>",
    ),
    "muse_spark": _tags(
        'to=tide<|message|><atem:function_calls><atem:invoke name="tide">',
        '<atem:parameter name="{}">{}</atem:parameter>',
        "</atem:invoke></atem:function_calls>",
    ),
    "deepseek_v32": _dsml("function_calls"),
    "deepseek_v4": _dsml("tool_calls"),
    "minicpm5": _tags('<function name="tide">', '<param name="{}">{}</param>', "</function>"),
    "gemma4": "<|tool_call>" + _BRACES.replace('"', '<|"|>') + "<tool_call|>",
    "function_gemma": "<start_function_call>"
    + _BRACES.replace('"', "<escape>")
    + "<end_function_call>",
    "kimi_k2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0"
    f"<|tool_call_argument_begin|>{_JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi_k3": '<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>'
    f'<|open|>json type="object"<|sep|>{_JSON}<|close|>json<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "mistral": f"[TOOL_CALLS]tide[ARGS]{_JSON}",
    "mistral_list": f'[TOOL_CALLS][{{"name": "tide", "arguments": {_JSON}}}]',
    "pythonic": '<|tool_call_start|>[tide(days=2, port=" Öban", units=["m"])]<|tool_call_end|>',
    "harmony": f"<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{_JSON}",
}


def reasoning_format_of(name):
    return {
        "harmony": reasoning_format.HARMONY,
        "muse_spark": reasoning_format.MUSE,
        "gemma4": reasoning_format.ReasoningFormat("<|channel>thought", "<channel|>"),
    }.get(name, reasoning_format.THINK_TAGS)


def reasoned(name, reasoning):
    """Up to where a call, or the answer's header, may follow."""
    syntax = reasoning_format_of(name)
    following = syntax.envelope.next_header if syntax.envelope else "\n\n"
    return f"{syntax.opener}\n{reasoning}\n{syntax.closer}{following}"


def said(name, text):
    envelope = reasoning_format_of(name).envelope
    return envelope.answer_header + text if envelope else text
