package layout

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"exo/core/cluster"
)

var (
	idPattern     = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?(:\w[\w.-]{0,95})?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// CheckID rejects what cannot name a repository on the hub, with or without a tag. Each valid id maps to its own folder, directly
// inside a models directory.
func CheckID(id string) error {
	if !idPattern.MatchString(id) || strings.Contains(id, "--") || strings.Contains(id, "..") {
		return Unknown("%q is not a model id: write owner/name, as in mlx-community/Qwen3-0.6B-4bit, or owner/name:tag for GGUF", id)
	}
	return nil
}

const (
	// MainBranch is the only branch that exo reads.
	MainBranch = "main"
	// LocalOwner begins the id of a folder that a user named by its path. The hub is never asked for one.
	LocalOwner = cluster.LocalOwner + "/"
)

// IsCommit reports whether text is a full Git commit hash.
func IsCommit(text string) bool { return commitPattern.MatchString(text) }

// ErrUnknownModel is wrapped by errors that a retry will not cure: the id is malformed, or names nothing
// that this node can get and run.
var ErrUnknownModel = errors.New("unknown model")

// unknownError is an [ErrUnknownModel] with a message of its own.
type unknownError string

func (e unknownError) Error() string { return string(e) }

func (unknownError) Unwrap() error { return ErrUnknownModel }

// Unknown formats an error that matches [ErrUnknownModel].
func Unknown(format string, args ...any) error { return unknownError(fmt.Sprintf(format, args...)) }
