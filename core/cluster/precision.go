package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// LocalOwner owns the models that came from a folder, and not from the hub.
const LocalOwner = "local"

var (
	precision = regexp.MustCompile(`(?i)(-(\d+bit|bf16|fp16|mxfp4|mlx|dwq|bnb|unsloth))+$`)
	// folderVersion ends the id of a folder that is served in place.
	folderVersion = regexp.MustCompile(`-[0-9a-f]{8}$`)
)

// unquantized returns a model's owner, and its name without the suffixes that conversions add.
func unquantized(id ModelID) (owner, name string) {
	owner, name, _ = strings.Cut(string(id), "/")
	if owner == LocalOwner {
		name = folderVersion.ReplaceAllString(name, "")
	}
	return owner, precision.ReplaceAllString(cmp.Or(name, owner), "")
}

// QuantizedName returns the id of a copy of a model that is made on this computer.
func QuantizedName(id ModelID, bits int) ModelID {
	_, name := unquantized(id)
	return ModelID(fmt.Sprintf("%s/%.90s-%dbit", LocalOwner, name, bits))
}
