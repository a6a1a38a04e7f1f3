"""Grammars for the arguments of a call, in each of the layouts."""

import json
import re

from exo_runner.frontend import schemas
from exo_runner.frontend.answers.layouts import BraceLayout, KeywordLayout, Layout, TagLayout
from exo_runner.frontend.schemas import Schema

from .lark import ANY_TEXT, SPACE, Lark, either, literal, regex
from .tidying import detached, json_rule

# The keywords that the rules here cannot express.
_BEYOND_REACH = (
    *("allOf", "anyOf", "oneOf", "not", "if", "$dynamicRef", "dependentRequired"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties"),
    *("prefixItems", "uniqueItems", "contains"),
)
_ANY_KEY = "/[A-Za-z_][A-Za-z0-9_]{0,63}/"


class Arguments:
    """One tool's arguments. Raises ValueError for a schema that the layout cannot enforce."""

    def __init__(self, lark: Lark, root: Schema, *, lenient: bool) -> None:
        self._lark = lark
        self._root = root
        self._lenient = lenient
        self._braced_rules: dict[str, str] = {}

    def rule(self, layout: Layout) -> str:
        if "object" not in schemas.types(self._root):
            raise ValueError("its parameters are not an object")
        if not isinstance(layout, TagLayout | KeywordLayout | BraceLayout):
            return self._json(self._root | {"type": "object"})
        objects = [self._within_reach(each) for each in schemas.branches(self._root, self._root)]
        return either(self._object(each, layout) for each in objects)

    def _object(self, schema: Schema, layout: Layout) -> str:
        members, required = dict(schema.get("properties", {})), schema.get("required", [])
        others = schema.get("additionalProperties", True)
        members |= {key: others for key in required if key not in members}
        # Gemma's template sorts the keys, and its models write them so.
        keys = sorted(members) if isinstance(layout, BraceLayout) else list(members)
        readable = r'[^\n"<>]+' if isinstance(layout, TagLayout) else r"\w+"
        if odd := [key for key in keys if not re.fullmatch(readable, key)]:
            raise ValueError(f"this model's calls cannot have the key {odd[0]!r}")

        separator = {TagLayout: SPACE, KeywordLayout: '", "', BraceLayout: '","'}[type(layout)]
        rules = [(self._member(key, members[key], layout), key in required) for key in keys]
        if not members and others is not False:
            member = self._member(None, others, layout)
            rules = [(f"{member} ({separator} {member})*", False)]
        body = self._lark.members(rules, separator)
        return f'"{{" {body} "}}"' if isinstance(layout, BraceLayout) else body

    def _member(self, key: str | None, schema: object, layout: Layout) -> str:
        """With no key, it may have any."""
        name = _ANY_KEY if key is None else literal(key)
        if isinstance(layout, BraceLayout):
            return self._lark.rule(f'{name} ":" {self._braced(schema, layout)}')
        if not isinstance(layout, TagLayout):
            return self._lark.rule(f'{name} "=" {self._json(schema)}')

        choices = []
        for branch in schemas.branches(schema, self._root):
            if text := self._text(branch, layout.after.strip(), lead=layout.after[:1]):
                choices.append(f"{_tag(layout.before, name, 'true')} {text}")
            if kinds := sorted(schemas.types(branch) - {"string"}):
                value = self._json(branch | {"type": kinds})
                choices.append(
                    f"{_tag(layout.before, name, 'false')} {value} {literal(layout.after)}"
                )
        return self._lark.rule(either(choices))

    def _braced(self, schema: object, layout: BraceLayout) -> str:
        key = json.dumps(schema)
        if key not in self._braced_rules:
            name = self._braced_rules[key] = self._lark.reserve()
            branches = schemas.branches(schema, self._root)
            self._lark.define(name, either(self._braced_branch(each, layout) for each in branches))
        return self._braced_rules[key]

    def _braced_branch(self, branch: Schema, layout: BraceLayout) -> str:
        kinds, choices = schemas.types(branch), []
        if schemas.listed(branch) and kinds & {"array", "object"}:
            raise ValueError("this model's calls cannot be held to a listed array or object")
        if text := self._text(branch, layout.quote):
            choices.append(f"{literal(layout.quote)} {text}")
        if scalars := sorted(kinds - {"string", "array", "object"}):
            choices.append(self._json(branch | {"type": scalars}))
        if "object" in kinds:
            choices.append(self._object(self._within_reach(branch), layout))
        if "array" in kinds:
            item = self._braced(self._within_reach(branch).get("items", True), layout)
            least, most = int(branch.get("minItems", 0)), branch.get("maxItems")
            later = f"{{{max(least - 1, 0)},{'' if most is None else int(most) - 1}}}"
            items = item if most == 1 else f'{item} ("," {item}){later}'
            choices.append('"[]"' if most == 0 else f'"[" ({items}){"" if least else "?"} "]"')
        return either(choices)

    def _text(self, branch: Schema, closer: str, lead: str = "") -> str | None:
        """An unquoted string and its closer, if the branch takes strings."""
        if "string" not in schemas.types(branch):
            return None
        ending = "\n" + closer if lead == "\n" else closer
        if (values := schemas.listed(branch)) is not None:
            return either(literal(value + ending) for value in values if isinstance(value, str))
        limits = []
        if "format" in self._within_reach(branch) and not self._lenient:
            raise ValueError("this model's calls cannot be held to a format")
        if "minLength" in branch or "maxLength" in branch:
            least, most = int(branch.get("minLength", 0)), branch.get("maxLength")
            limits.append(f"/(?s:.){{{least},{'' if most is None else int(most)}}}/")
        if pattern := branch.get("pattern"):
            limits.append(_search(pattern))
        return self._lark.until(ending, self._lark.without(closer, " & ".join(limits) or ANY_TEXT))

    def _json(self, schema: object) -> str:
        whole = detached(schema, self._root) if isinstance(schema, dict) else {}
        return self._lark.rule(json_rule(whole, lenient=self._lenient))

    def _within_reach(self, branch: Schema) -> Schema:
        if not self._lenient and (found := [key for key in _BEYOND_REACH if key in branch]):
            raise ValueError(f"this model's calls cannot be held to {found[0]} there")
        return branch


def _tag(pattern: str, key: str, quoted: str) -> str:
    parts = pattern.replace("QUOTED", quoted).split("KEY")
    return f" {key} ".join(map(literal, parts)).replace("><", f'>" {SPACE} "<')


def _search(pattern: str) -> str:
    """A schema's pattern may match anywhere, and a terminal matches the whole."""
    start = "" if pattern.startswith("^") else ANY_TEXT
    end = "" if pattern.endswith("$") else ANY_TEXT
    return f"({start} {regex(pattern.removeprefix('^').removesuffix('$'))} {end})"
