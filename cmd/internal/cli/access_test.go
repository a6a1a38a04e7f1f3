package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"exo/core"
	"exo/http/overview"
)

func TestAMemberIsRemovedOnlyByANameThatNoOtherHas(t *testing.T) {
	n := newFakeNode(t)
	n.change(func(c *overview.Cluster) {
		c.Members = []overview.Member{
			{ID: "aa11", Name: "studio", Online: true, Ground: core.IsSelf},
			{ID: "bb22", Name: "laptop", Ground: core.ByInvitation}, {ID: "cc33", Name: "Laptop", Ground: core.ByClusterKey, Keyed: true},
		}
	})
	n.exo("members", "", 0, "studio  aa11  online   this node", "laptop  bb22  offline  invitation")
	n.exo("members remove laptop", "", exitFailure, "laptop (bb22)", "Laptop (cc33)", "give the id")
	n.exo("members remove b", "", exitFailure, `no member "b"`)
	n.wantCalls()
	n.exo("members remove CC33", "", 0, "removed Laptop", "has the cluster key")
	n.wantCalls("DELETE /v1/members/cc33")
}

func TestCodesAndKeysAreAloneOnStandardOutput(t *testing.T) {
	n := newFakeNode(t)
	n.reply("/v1/invitations", http.StatusOK, `{"code": "123-456-789", "expires_in_seconds": 600}`)
	n.reply("/v1/keys", http.StatusOK, `{"name": "phone", "key": "exo-key-A", "sign_in_url": "http://10.0.0.1:52415/#key=exo-key-A"}`)
	code := n.exo("invite", "", 0, "exo join 123-456-789", "10 min")
	key := n.exo("api-key create phone --role Manage --qr", "", 0, "█", "/#key=exo-key-A")
	if code != "123-456-789\n" || key != "exo-key-A\n" {
		t.Errorf("got %q and %q", code, key)
	}
}

func TestJoinSaysWhatToDoNext(t *testing.T) {
	n := newFakeNode(t)
	n.exo("join", "", exitUsage, "nine digits")
	n.exo("join 123-456", "", exitUsage, "nine digits")
	n.reply("/v1/join", http.StatusConflict, `{"error": {"message": "this node is in a cluster with mini"}}`)
	n.exo("join 123 456 789", "", exitFailure, "with mini", "--merge", "node.key")
	n.reply("/v1/join", http.StatusOK, `{"inviter": {"name": "studio"}}`)
	n.exo("join 123456789 --merge --no-worker", "", 0, "joined the cluster of studio", "in place of --no-worker")
}

func TestANodeWithHTTPSOrWithNoAPIIsNotTakenForNone(t *testing.T) {
	n := newFakeNode(t)
	secure := httptest.NewTLSServer(n)
	defer secure.Close()
	n.exo("invite --url "+secure.Listener.Addr().String(), "", exitFailure, "use --url "+secure.URL)

	t.Setenv("EXO_URL", "")
	unlock, err := lockPIDFile(filepath.Join(os.Getenv("EXO_HOME"), "exo.pid"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	n.exo("invite", "", exitNoNode, "--no-api")
}
