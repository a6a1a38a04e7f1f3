package jsonio

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxRewrites bounds how often a body is parsed again. No request has more integer fields.
	maxRewrites    = 24
	maxNumberBytes = 64
)

// unmarshal also accepts 1.0 or 1e3 for an integer, as JSON Schema does. It rewrites only the numbers that
// the decoder rejects, so schemas and arguments stay as sent.
func unmarshal(data []byte, value any) error {
	err := json.Unmarshal(data, value)
	for range maxRewrites {
		wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
		if !ok {
			break
		}
		number, isNumber := strings.CutPrefix(wrong.Value, "number ")
		integer, isWhole := asInteger(number)
		before, found := bytes.CutSuffix(data[:min(int(wrong.Offset), len(data))], []byte(number))
		if !isNumber || !isWhole || !found || integer == number {
			break
		}
		data = slices.Concat(before, []byte(integer), data[wrong.Offset:])
		err = json.Unmarshal(data, value)
	}
	return err
}

func asInteger(number string) (string, bool) {
	if len(number) > maxNumberBytes {
		return "", false
	}
	exact, _, err := big.ParseFloat(number, 10, 4*maxNumberBytes, big.ToNearestEven)
	if err != nil {
		return "", false
	}
	integer, accuracy := exact.Int64()
	return strconv.FormatInt(integer, 10), accuracy == big.Exact
}
