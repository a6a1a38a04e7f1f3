"""A request's tools, in the form that a chat template can show whole."""

import json
from collections.abc import Iterator
from typing import Any

from exo_runner.protocol.messages import Tool

from . import schemas
from .answers.formats import HARMONY
from .schemas import Schema
from .template import Template

# References to references can make a small schema stand for a huge one.
_MAX_INLINED = 1000
_DEEPEST = 16


def of(tools: list[Tool], template: Template) -> list[dict[str, object]]:
    """Every key is set, since templates assume that they exist."""
    declarations: list[dict[str, object]] = []
    for tool in tools:
        parameters = schemas.parameters_of(tool)
        if template.own_calls and template.hides_definitions:
            allowance = iter(range(_MAX_INLINED))
            parameters = _inlined(parameters, parameters, ("#",), allowance)
        if template.own_calls is HARMONY:
            _as_typescript(parameters)
        parameters.setdefault("properties", {})
        declarations.append(
            {"name": tool.name, "description": tool.description, "parameters": parameters}
        )
    return declarations


def _inlined(schema: Any, root: Schema, path: tuple[str, ...], allowance: Iterator[int]) -> Any:  # noqa: ANN401
    """A copy in which each reference is what it leads to. One that recurs keeps only its type."""
    if isinstance(schema, list):
        return [_inlined(each, root, path, allowance) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    match schema:
        case {"allOf": [dict() as only], **beside}:
            return _inlined(only | beside, root, path, allowance)
        case {"$ref": str() as reference, **beside}:
            target = schemas.resolve(reference, root)
            target = target if isinstance(target, dict) else {}
            if reference in path or len(path) > _DEEPEST or next(allowance, None) is None:
                target = {"type": target.get("type", "object")}
            return _inlined(target | beside, root, (*path, reference), allowance)
    for key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        if key in schema:
            schema[key] = _inlined(schema[key], root, path, allowance)
    if isinstance(members := schema.get("properties"), dict):
        schema["properties"] = {k: _inlined(v, root, path, allowance) for k, v in members.items()}
    return schema


def _as_typescript(parameters: Schema) -> None:
    """Harmony's template knows one keyword for a union, and lists values only if they are strings.

    It does print a list of types as a union, so the values go there.
    """
    for node in list(schemas.nodes(parameters)):
        if "anyOf" in node:
            node.setdefault("oneOf", node.pop("anyOf"))
        values = schemas.listed(node)
        if isinstance(values, list) and ("const" in node or node.get("type") != "string"):
            node["type"] = [json.dumps(value, ensure_ascii=False) for value in values]
        elif node.get("type") == "null":
            node["type"] = ["null"]
