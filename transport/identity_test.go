package transport

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestRacingStartsAgreeOnOnePrivateKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "exo", "node.key")
	var identities [8]Identity
	var starts sync.WaitGroup
	for i := range identities {
		starts.Go(func() {
			var err error
			if identities[i], err = LoadIdentity(path); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	for _, identity := range identities {
		if identity.ID != identities[0].ID || len(identity.ID) != 32 {
			t.Errorf("got ids %q and %q", identities[0].ID, identity.ID)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}
}

func TestADamagedKeyIsReportedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.key")
	if err := os.WriteFile(path, []byte("scribble"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadIdentity(path); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
		t.Errorf("got %v", err)
	}
	if data, _ := os.ReadFile(path); string(data) != "scribble" {
		t.Errorf("the file now holds %q", data)
	}
}
