package layout

import (
	"errors"
	"testing"
)

func TestIDsCannotLeaveARoot(t *testing.T) {
	for _, id := range []string{"", "..", "../x", "a/..", "/a", "a/", "a/b/c", `a\b`, "a--b", "a-/b", ".a/b", "a/b?c", "a/b\n"} {
		if err := CheckID(id); !errors.Is(err, ErrUnknownModel) {
			t.Errorf("%q: %v", id, err)
		}
	}
	for _, id := range []string{"gpt2", "a/b", "mlx-community/Qwen3.5-0.6B_4bit"} {
		if err := CheckID(id); err != nil {
			t.Error(err)
		}
	}
}
