import pytest

from exo_runner.frontend.grammars.tidying import tidy


def record(required=(), **members):
    return {"type": "object", "properties": members, "required": list(required)}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
DEFINITIONS = {
    "Cat": record(["kind"], kind={"const": "cat"}, lives=NUMBER),
    "Dog": record(["kind"], kind={"enum": ["dog", "wolf"]}),
    "Loop": record(["next"], next={"$ref": "#/$defs/Loop"}),
}
CAT, DOG, LOOP = ({"$ref": f"#/$defs/{name}"} for name in DEFINITIONS)


@pytest.mark.parametrize(
    "alternatives",
    [
        [TEXT, NUMBER, {"type": "null"}],
        [CAT, DOG],
        [record(["pet"], pet=CAT), record(["pet"], pet=DOG)],
        [record(["a"], a=TEXT), record(["b"], b=TEXT)],
        [{"const": n, "title": "x"} for n in [*range(5000), True, "1"]],
        [NUMBER | {"exclusiveMaximum": 3}, NUMBER | {"minimum": 3}],
        [TEXT | {"maxLength": 2}, TEXT | {"minLength": 3}],
        [NUMBER | {"maximum": 3, "exclusiveMaximum": True}, NUMBER | {"minimum": 3}],
    ],
    ids=range(8),
)
def test_alternatives_that_exclude_each_other_are_enforced(alternatives):
    assert tidy({"oneOf": alternatives, "$defs": DEFINITIONS}, strict=True)["oneOf"] == alternatives


@pytest.mark.parametrize(
    "alternatives",
    [
        [NUMBER, {"type": "integer"}],
        [{"const": 1}, {"enum": [1.0, 2]}],
        [CAT, CAT],
        [LOOP, LOOP],
        # {"a": ""} satisfies both, though the second would never be generated with an "a".
        [record(["a"], a=TEXT), record(b=TEXT)],
        [record(kind={"const": 1}), record(kind={"const": 2})],
        [{"required": ["a"]}, {"required": ["b"]}],
        [NUMBER | {"maximum": 3}, NUMBER | {"minimum": 3}],
        [NUMBER | {"maximum": 9, "exclusiveMaximum": True}, NUMBER | {"minimum": 3}],
    ],
    ids=range(9),
)
def test_alternatives_that_may_overlap_are_refused_unless_the_call_is_not_strict(alternatives):
    def schema():
        return record(pet={"oneOf": alternatives}) | {"$defs": DEFINITIONS}

    with pytest.raises(ValueError, match="oneOf at #/properties/pet:"):
        tidy(schema(), strict=True)
    assert tidy(schema(), strict=False)["properties"]["pet"]["oneOf"] == alternatives


def test_the_comparisons_are_bounded():
    many = [record(["kind"], kind={"const": n}) for n in range(2000)]
    with pytest.raises(ValueError, match="too many"):
        tidy({"oneOf": many}, strict=True)
