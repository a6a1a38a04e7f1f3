//go:build root && linux

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/rig"
)

func TestANodeWithAFullDiskStartsIsNamedAndHoldsUpNoCall(t *testing.T) {
	c := rig.OnLoopback(t)
	full := c.Add("full", rig.Args("--force-master", "--no-worker"))
	rig.Check(t, syscall.Mount("none", full.Home, "tmpfs", 0, "size=2m"))
	t.Cleanup(func() { rig.Check(t, syscall.Unmount(full.Home, syscall.MNT_DETACH)) })
	full.Start()
	c.Settle()
	full.Stop()
	filler := filepath.Join(full.Home, "filler")
	if err := os.WriteFile(filler, make([]byte, 4<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	full.Start()
	sound := c.Start("sound")
	c.Settle()
	warned := func() bool {
		overview, _ := sound.API.Send(http.MethodGet, "/v1/cluster", nil)
		return strings.Contains(string(overview), "log_unwritable")
	}

	sound.Delete(sound.Place(1))
	id := sound.Place(1)
	c.Await("a warning", warned)

	sound.Stop()
	c.Settle()
	if err := full.API.Delete(id); !strings.Contains(fmt.Sprint(err), "status 507") {
		t.Errorf("with no other disk, a deletion gives %v", err)
	}

	rig.Check(t, os.Remove(filler))
	sound.Start()
	c.Settle()
	c.Await("the warning to go", func() bool { return !warned() })
	if instances := sound.State().Instances; len(instances) > 0 {
		t.Errorf("the deleted instance is back: %+v", instances)
	}
}
