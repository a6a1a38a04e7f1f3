"""Shows that a `oneOf` means the same as an `anyOf`, which is all that a grammar can express.

It does if nothing that is generated for one alternative satisfies another. Each test here looks at
some keywords only, so it may fail to show that, but never shows it wrongly.
"""

import itertools
import math
from collections.abc import Callable

from exo_runner.frontend import schemas
from exo_runner.frontend.schemas import Schema

# Comparisons for one schema, which take about a second.
_MAX_STEPS = 100_000
# References can lead in circles.
_MAX_DEPTH = 8
_SIZES = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}


class Exclusion:
    def __init__(self, root: Schema, closes: Callable[[Schema], bool]) -> None:
        """`closes` says whether an object will be generated with none but its own properties."""
        self._root = root
        self._closes = closes
        self._steps = 0

    def holds(self, node: Schema) -> bool:
        """Raises ValueError if it takes too long to tell."""
        if not isinstance(alternatives := node.get("oneOf"), list):
            return True
        beside: Schema = {key: node[key] for key in ("type", "required") if key in node}
        each = [self._branches(part, beside) for part in alternatives]
        if all(schemas.listed(branch) is not None for own in each for branch in own):
            values = [{_key(v) for b in own for v in schemas.listed(b) or []} for own in each]
            return len(set().union(*values)) == sum(map(len, values))
        return all(self._apart(made, other, 0) for made, other in itertools.permutations(each, 2))

    def _branches(self, schema: object, beside: Schema | None = None) -> list[Schema]:
        found = [] if schema is False else schemas.branches(schema, self._root)
        return [_joined(beside, branch) for branch in found] if beside else found

    def _apart(self, made: list[Schema], other: list[Schema], depth: int) -> bool:
        return all(self._excludes(a, b, depth) for a, b in itertools.product(made, other))

    def _excludes(self, made: Schema, other: Schema, depth: int) -> bool:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise ValueError("its oneOf has too many alternatives")
        values, others = schemas.listed(made), schemas.listed(other)
        if values is not None and others is not None:
            return set(map(_key, values)).isdisjoint(map(_key, others))
        shared = _kinds(made) & _kinds(other)
        return all(self._excludes_as(kind, made, other, depth) for kind in shared)

    def _excludes_as(self, kind: str, made: Schema, other: Schema, depth: int) -> bool:
        if kind == "number":
            return _below(made, other) or _below(other, made)
        if kind in _SIZES:
            least, most = _SIZES[kind]
            pairs = [(made, other), (other, made)]
            return any(a.get(most, math.inf) < b.get(least, 0) for a, b in pairs)
        if kind != "object" or depth == _MAX_DEPTH:
            return False
        return any(
            self._apart(
                self._member(made, key, generated=True),
                self._member(other, key, generated=False),
                depth + 1,
            )
            for key in [*made.get("required", []), *other.get("required", [])]
        )

    def _member(self, owner: Schema, key: str, *, generated: bool) -> list[Schema]:
        if key in owner.get("properties", {}):
            return self._branches(owner["properties"][key])
        if "patternProperties" in owner or "allOf" in owner:
            return [{}]
        closed = generated and self._closes(owner)
        return self._branches(owner.get("additionalProperties", not closed))


def _joined(beside: Schema, branch: Schema) -> Schema:
    return beside | branch | {"required": beside.get("required", []) + branch.get("required", [])}


def _kinds(branch: Schema) -> set[str]:
    """To JSON Schema, 1.0 is an integer too."""
    return {"number" if kind == "integer" else kind for kind in schemas.types(branch)}


def _key(value: object) -> object:
    """Equal for values that are equal in JSON, where true is not 1. Containers go by kind alone."""
    return type(value) if isinstance(value, list | dict) else (isinstance(value, bool), value)


def _below(low: Schema, high: Schema) -> bool:
    most, least = low.get("maximum", math.inf), high.get("minimum", -math.inf)
    under, over = low.get("exclusiveMaximum", math.inf), high.get("exclusiveMinimum", -math.inf)
    # In draft 4 and OpenAPI 3.0, these only say whether the other two are exclusive.
    if isinstance(under, bool):
        under = most if under else math.inf
    if isinstance(over, bool):
        over = least if over else -math.inf
    return bool(most < least or under <= max(least, over) or most <= over)
