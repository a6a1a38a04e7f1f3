"""Gives a call's arguments the types that its tool's schema asks for."""

import json
import secrets
from typing import Any

from exo_runner.frontend import schemas
from exo_runner.frontend.schemas import Schema

# Some templates show the model earlier values as Python prints them.
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
# Ends a string that the model is still writing. The second stands for one of a type not yet known.
CUT = f"!{secrets.randbelow(10**18):018}!"
UNDECIDED = f"?{CUT}"


class Bare(str):
    """A value in a format that has no quotes, so that it may be a string or any JSON."""


def typed(value: Any, candidates: list[object], root: Schema) -> Any:  # noqa: ANN401
    """`value` should satisfy one of the `candidates`. What does not convert is left as it is."""
    # Without this, a recursive union would multiply them at each level.
    distinct = {id(schema): schema for schema in candidates}.values()
    branches = [branch for schema in distinct for branch in schemas.branches(schema, root)]
    wanted = {name for branch in branches for name in schemas.types(branch)}
    if isinstance(value, str):
        value = _from_text(value, wanted)
    elif schemas.type_of(value) not in wanted:
        value = _from_scalar(value, wanted)

    fitting = [branch for branch in branches if schemas.type_of(value) in schemas.types(branch)]
    if isinstance(value, dict):
        return {key: typed(item, _of_member(fitting, key), root) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item, _of_item(fitting, place), root) for place, item in enumerate(value)]
    return value


def _from_text(text: str, wanted: set[str]) -> object:
    may_stay = "string" in wanted
    if may_stay and not isinstance(text, Bare):
        return text
    if text.endswith(CUT):
        return str(text) if _stays_text(text.removesuffix(CUT), wanted) else UNDECIDED
    source = text if may_stay else _PYTHON_WORDS.get(text.strip(), text)
    try:
        value = json.loads(source, strict=False)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return str(text)
    if schemas.type_of(value) not in wanted and not may_stay:
        value = _from_scalar(value, wanted)
    return value if schemas.type_of(value) in wanted - {"string"} else str(text)


def _stays_text(beginning: str, wanted: set[str]) -> bool:
    longer_than_a_word = len(beginning.strip()) > len("false")
    return "string" in wanted and (
        len(wanted) == 1 or (longer_than_a_word and wanted <= {"string", "null", "boolean"})
    )


def _from_scalar(value: object, wanted: set[str]) -> object:
    if isinstance(value, float) and value.is_integer() and "integer" in wanted:
        return int(value)
    if isinstance(value, int | float) and "string" in wanted:
        return json.dumps(value)
    return value


def _of_member(objects: list[Schema], key: str) -> list[object]:
    objects = objects + [
        p for each in objects for p in _listed(each, "allOf") if isinstance(p, dict)
    ]
    tables = [each["properties"] for each in objects if isinstance(each.get("properties"), dict)]
    named = [table[key] for table in tables if key in table]
    # Assume that any pattern may match the key: running a client's regex could take for ever.
    patterns = [each.get("patternProperties") for each in objects]
    patterned = [part for table in patterns if isinstance(table, dict) for part in table.values()]
    return named or [each.get("additionalProperties") for each in objects] + patterned or [None]


def _of_item(arrays: list[Schema], place: int) -> list[object]:
    found: list[object] = []
    for each in arrays:
        # Older drafts have a tuple's first items under `items`.
        first = _listed(each, "prefixItems") or _listed(each, "items")
        found.append(first[place] if place < len(first) else each.get("items"))
    return found or [None]


def _listed(schema: Schema, keyword: str) -> list[object]:
    parts = schema.get(keyword)
    return parts if isinstance(parts, list) else []
