"""Rewrites the schemas that clients really send into those that llguidance takes."""

import json
import re
from collections.abc import Iterator

from ..schemas import Schema

_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "ipv4", "ipv6", "uuid", "uri"),
)

_TABLES = ("properties", "patternProperties", "$defs", "definitions")
_COMBINERS = ("anyOf", "oneOf", "allOf", "$ref")
_PARTS = (*_COMBINERS, "items", "prefixItems", "additionalItems", "additionalProperties")
# llguidance lacks these keywords, but with these values they rule nothing out.
_IDLE = {"uniqueItems": False, "propertyNames": {"type": "string"}}
_LOOK_AROUND = re.compile(r"\(\?<?[=!]")


def tidy(schema: Schema) -> Schema:
    """Changes it in place, so that it takes no more than before, annotations apart."""
    nodes = list(_nodes(schema))
    composed = any(map(_composes, nodes))
    for node in nodes:
        for keyword in ("x-guidance", "$id", "$schema", "description"):
            node.pop(keyword, None)
        for keyword, idle in _IDLE.items():
            if node.get(keyword) == idle:
                del node[keyword]
        if node.get("format") not in _FORMATS:
            node.pop("format", None)
        elif _LOOK_AROUND.search(str(node.get("pattern"))):
            del node["pattern"]  # Zod spells a format out once more.
        # A small model would make up members for ever.
        if not composed and _names_its_members(node):
            node.setdefault("additionalProperties", False)
    return schema


def detached(part: Schema, root: Schema) -> Schema:
    """A part of a schema that stands alone, with its references leading where they did."""
    reference = '"$ref": "#'
    if reference not in json.dumps(part):
        return part
    text = json.dumps(part | {"$defs": {"root": root}})
    alone: Schema = json.loads(text.replace(reference, f"{reference}/$defs/root"))
    return alone


def json_rule(schema: Schema, *, lenient: bool) -> str:
    """With `lenient`, keywords that cannot be enforced are passed over."""
    options = {
        "whitespace_pattern": r"( |\n[ \t]{0,20})",
        "coerce_one_of": True,
        "lenient": lenient,
    }
    return f"%json {json.dumps(schema | {'x-guidance': options})}"


def _nodes(schema: object) -> Iterator[Schema]:
    if isinstance(schema, list):
        for each in schema:
            yield from _nodes(each)
    elif isinstance(schema, dict):
        yield schema
        tables = [schema[key] for key in _TABLES if isinstance(schema.get(key), dict)]
        yield from _nodes([each for table in tables for each in table.values()])
        yield from _nodes([schema.get(key) for key in _PARTS if key in schema])


def _composes(node: Schema) -> bool:
    """Whether an object gets its members from several schemas, none of which lists them all."""
    parts = node.get("allOf")
    several = isinstance(parts, list) and len(parts) > 1
    return several or ("properties" in node and any(key in node for key in _COMBINERS))


def _names_its_members(node: Schema) -> bool:
    members, required = node.get("properties"), node.get("required", [])
    if not (isinstance(members, dict) and isinstance(required, list)):
        return False
    return "minProperties" not in node and all(str(key) in members for key in required)
