"""Rewrites the schemas that clients really send into those that llguidance takes."""

import json
import re

from exo_runner.frontend import schemas
from exo_runner.frontend.schemas import Schema

from .one_of import Exclusion

_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "ipv4", "ipv6", "uuid", "uri"),
)

# llguidance lacks these keywords, but with these values they rule nothing out.
_IDLE = {"uniqueItems": False, "propertyNames": {"type": "string"}}
# With any other value, no grammar expresses these.
_UNENFORCEABLE = (
    *("uniqueItems", "contains", "not", "if", "propertyNames"),
    *("dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"),
)
# llguidance's formats allow the year 0, 29 February in any year, and a 61st second in any minute.
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DAY = "((0[13-9]|1[0-2])-[0-9]{2}|02-([01][0-9]|2[0-8]))"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_TIME = "[0-9]{2}:[0-9]{2}:[0-5]"
_REAL_MOMENTS = {"date": f"^{_DATE}$", "date-time": f"^{_DATE}[Tt]{_TIME}", "time": f"^{_TIME}"}
_LOOK_AROUND = re.compile(r"\(\?<?[=!]")


def tidy(schema: Schema, *, strict: bool) -> Schema:
    """Rewrites it in place. It then accepts no value that it rejected before.

    With `strict`, it raises ValueError for a part that cannot be enforced as it is written.
    """
    paths = list(schemas.walk(schema))
    composed = any(_composes(node) for _, node in paths)

    def closes(node: Schema) -> bool:
        """A small model would make up members for ever."""
        return not composed and _names_its_members(node) and "additionalProperties" not in node

    exclusion = Exclusion(schema, closes)
    for path, node in paths:
        if strict and not exclusion.holds(node):
            raise ValueError(
                f"a value could match several of the oneOf at {path}: "
                "give each a required property with a const of its own, or use anyOf"
            )
    for path, node in paths:
        for keyword in ("x-guidance", "$id", "$schema", "description"):
            node.pop(keyword, None)
        _name_the_keys(node, schema)
        for keyword, idle in _IDLE.items():
            if node.get(keyword) == idle:
                del node[keyword]
        if strict and (found := [keyword for keyword in _UNENFORCEABLE if keyword in node]):
            raise ValueError(f"no grammar can express the {found[0]} at {path}")
        if node.get("format") not in _FORMATS:
            node.pop("format", None)
        elif _LOOK_AROUND.search(str(node.get("pattern"))):
            del node["pattern"]  # Zod spells a format out once more.
        if pattern := _REAL_MOMENTS.get(node.get("format", "")):
            if "pattern" in node:
                node["allOf"] = [*node.get("allOf", []), {"pattern": node["pattern"]}]
            node["pattern"] = pattern
        if closes(node):
            node["additionalProperties"] = False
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
        "coerce_one_of": True,  # `tidy` has shown that to be the same.
        "lenient": lenient,
    }
    return f"%json {json.dumps(schema | {'x-guidance': options})}"


def _name_the_keys(node: Schema, root: Schema) -> None:
    """Pydantic writes a dict whose keys are a Literal or an Enum with `propertyNames`."""
    if "propertyNames" not in node or node.keys() & {"properties", "patternProperties"}:
        return
    branches = schemas.branches(node["propertyNames"], root)
    if len(branches) != 1 or branches[0].keys() - {"enum", "const", "type", "title", "description"}:
        return
    if isinstance(keys := schemas.listed(branches[0]), list):
        value = node.get("additionalProperties", True)
        node["properties"] = {key: value for key in keys if isinstance(key, str)}
        node["additionalProperties"] = False
        del node["propertyNames"]


def _composes(node: Schema) -> bool:
    """Whether an object gets its members from several schemas, none of which lists them all."""
    parts = node.get("allOf")
    several = isinstance(parts, list) and len(parts) > 1
    return several or ("properties" in node and any(key in node for key in schemas.COMBINERS))


def _names_its_members(node: Schema) -> bool:
    members, required = node.get("properties"), node.get("required", [])
    if not (isinstance(members, dict) and isinstance(required, list)):
        return False
    return "minProperties" not in node and all(str(key) in members for key in required)
