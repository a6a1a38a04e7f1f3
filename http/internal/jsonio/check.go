package jsonio

import (
	"regexp"
	"slices"
	"strings"
)

// Each check returns nil or a [*Problem], so cmp.Or picks the first that fails.

// Within accepts a number that is absent or in the range.
func Within[T int | int64 | float64](field string, value *T, low, high T) error {
	switch {
	case value == nil || (low <= *value && *value <= high):
		return nil
	case low == high:
		return Invalid(field, "only %v is supported, not %v", low, *value)
	default:
		return Invalid(field, "must be from %v to %v, not %v", low, high, *value)
	}
}

// OneOf accepts any of the allowed values.
func OneOf(field, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return Invalid(field, `must be "%s", not %.40q`, strings.Join(allowed, `" or "`), value)
}

var emptyValue = regexp.MustCompile(`^(false|0|""|\[\s*\]|\{\s*\})$`)

// Unsupported refuses a field that would change the answer, unless it is null, false, 0 or empty.
func Unsupported(field string, value []byte) error {
	if IsNull(value) || emptyValue.Match(value) {
		return nil
	}
	return Invalid(field, "is not supported")
}

// Required refuses a field that is absent or null.
func Required(field string, value []byte) error {
	if IsNull(value) {
		return Invalid(field, "is required")
	}
	return nil
}
