package manage

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"exo/http/internal/jsonio"
)

var capital = regexp.MustCompile(`[A-Z]`)

// keyedByID are the fields whose keys are ids, which must not be recased.
var keyedByID = []string{"runner_to_shard", "node_to_runner", "hosts_by_node", "jaccl_coordinators"}

// snakeCase returns a value's JSON with the names of its fields in snake_case, at every depth.
func snakeCase(value any) any {
	decoder := json.NewDecoder(bytes.NewReader(jsonio.Marshal(value)))
	decoder.UseNumber()
	var plain any
	_ = decoder.Decode(&plain) // It has just been encoded.
	return recase(plain, true)
}

func recase(value any, hasFields bool) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = recase(value[i], true)
		}
	case object:
		recased := object{}
		for key, inner := range value {
			if hasFields && !isTag(key) {
				key = strings.ToLower(capital.ReplaceAllString(key, "_$0"))
			}
			recased[key] = recase(inner, !slices.Contains(keyedByID, key))
		}
		return recased
	}
	return value
}

func isTag(key string) bool { return key != "" && 'A' <= key[0] && key[0] <= 'Z' }
