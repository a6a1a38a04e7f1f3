"""What the runner has to know of JSON Schema. Clients send odd ones, so nothing is assumed."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Tool

Schema = dict[str, Any]

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_TABLES = ("properties", "patternProperties", "$defs", "definitions")
COMBINERS = ("anyOf", "oneOf", "allOf", "$ref")
_PARTS = (*COMBINERS, "items", "prefixItems", "additionalItems", "additionalProperties")
_ANY_TYPE = frozenset(_TYPE_NAMES.values())
# Far more than JSON Schema has. Each branch of a union gets a copy of those that stand beside it.
_MAX_KEYWORDS = 256
# Of a key, in a path for an error.
_MAX_NAME = 64


def parse(text: str, field: str, what: str) -> Schema:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RejectedError(field, f"{what} cannot be read as JSON: {error}") from None
    if not isinstance(schema, dict):
        raise RejectedError(field, f"{what} is not a JSON object")
    return schema


def parameters_of(tool: Tool) -> Schema:
    schema = parse(tool.parameters or "{}", "tools", f"the schema of the tool {tool.name}")
    return schema or {"type": "object", "properties": {}}


def nodes(schema: object) -> Iterator[Schema]:
    """A schema and all that are part of it."""
    return (node for _, node in walk(schema))


def walk(schema: object, path: str = "#") -> Iterator[tuple[str, Schema]]:
    """The same, each with its JSON pointer."""
    if isinstance(schema, list):
        for place, each in enumerate(schema):
            yield from walk(each, f"{path}/{place}")
    elif isinstance(schema, dict):
        yield path, schema
        for key in (key for key in _TABLES if isinstance(schema.get(key), dict)):
            for name, each in schema[key].items():
                yield from walk(each, f"{path}/{key}/{name[:_MAX_NAME]}")
        for key in (key for key in _PARTS if key in schema):
            yield from walk(schema[key], f"{path}/{key}")


def type_of(value: object) -> str:
    return _TYPE_NAMES[type(value)]


def types(branch: Schema) -> frozenset[str]:
    """The types of the values that one branch of a union takes."""
    if isinstance(values := listed(branch), list):
        return frozenset(map(type_of, values))
    stated = branch.get("type")
    names = _ANY_TYPE.intersection(map(str, stated if isinstance(stated, list) else [stated]))
    return (names | {"integer"} if "number" in names else names) or _ANY_TYPE


def listed(branch: Schema) -> list[Any] | None:
    """The only values that it takes, if it lists them."""
    return [branch["const"]] if "const" in branch else branch.get("enum")


def branches(schema: object, root: Schema) -> list[Schema]:
    """The alternatives that a schema stands for, through its unions and references.

    Raises ValueError for one that would take too much memory.
    """
    return list(_branches(schema, root, set()))


def _branches(schema: object, root: Schema, followed: set[str]) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        yield {}
        return
    for keyword in ("$ref", "anyOf", "oneOf", "allOf"):
        parts = schema.get(keyword)
        if keyword == "$ref" and isinstance(parts, str):
            parts = [] if parts in followed else [resolve(parts, root)]
            followed.add(schema["$ref"])
        if isinstance(parts, list) and (keyword != "allOf" or len(parts) == 1):
            beside = {key: value for key, value in schema.items() if key != keyword}
            for part in parts:
                yield from (_both(beside, each) for each in _branches(part, root, followed))
            return
    yield schema


def _both(first: Schema, second: Schema) -> Schema:
    if len(first) + len(second) > _MAX_KEYWORDS:
        raise ValueError(f"a union has over {_MAX_KEYWORDS} keywords")
    clash = first.keys() & second.keys() - {"description", "title", "default", "$defs"}
    if any(first[key] != second[key] for key in clash):
        return first | second | {"allOf": [first, second]}
    return first | second


def resolve(reference: str, root: Schema) -> object:
    """A reference that leads nowhere is kept, under a keyword that no grammar enforces."""
    target: Any = root
    document, *path = unquote(reference).split("/")
    try:
        for step in path:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        document = ""
    return target if document == "#" else {"$dynamicRef": reference}
