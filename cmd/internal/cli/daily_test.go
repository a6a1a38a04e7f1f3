package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"exo/http/overview"
)

func TestAliasSendsOnlyTheDefaultsThatWereGiven(t *testing.T) {
	n := newFakeNode(t)
	n.exo("alias gpt-4o tiny --temperature 0 --stop END", "", 0)
	n.wantCalls(`POST /v1/aliases {"name":"gpt-4o","model":"org/tiny","stop":["END"],"temperature":0}`)
	n.exo("alias gpt-4o", "", exitUsage, "a name and a model")
	n.exo("alias a,b tiny", "", exitUsage, "cannot name an alias")
	n.exo("alias a tiny --top-p NaN", "", exitUsage, "finite")

	n.reply("/v1/aliases", 200, `[{"name": "gpt-4o", "model": "org/tiny", "system": "Hm.", "stop": ["<end>"], "top_k": 5}]`)
	n.exo("alias", "", 0, `gpt-4o  org/tiny  a system prompt, stop ["<end>"], top_k 5`)
	n.exo("alias rm gpt-4o", "", 0)
	n.wantCalls("DELETE /v1/aliases/gpt-4o")
}

func TestASystemPromptReadsTheSameHoweverItIsSaved(t *testing.T) {
	n, path := newFakeNode(t), filepath.Join(t.TempDir(), "system.txt")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Be\r\nbrïef.\r\n")
	for _, text := range []string{"Be\nbrïef.", "\ufeffBe\r\nbrïef.\r\n", "Be\rbrïef. \r", wide} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		n.exo("alias a tiny --system-file "+path, "", 0)
		n.wantCalls(`POST /v1/aliases {"name":"a","model":"org/tiny","system":"Be\nbrïef."}`)
	}
}

func TestAnAliasKeepsItsNameInAChatAndNeverDeletesFiles(t *testing.T) {
	n := newFakeNode(t)
	n.change(func(c *overview.Cluster) { c.Instances = append(c.Instances, instanceOn("one", 1)) })
	n.reply("/models/resolve", 200, `{"id": "org/tiny", "alias": "gpt-4o"}`)
	n.exo("chat GPT-4o Hi --seed 7 --format JSON", "", 0, "Blue.")
	n.wantCalls(`POST /v1/responses {"model":"gpt-4o","chat_template_messages":[{"role":"user","content":"Hi"}],"seed":7,"text":{"format":{"name":"answer","schema":{"type":"object"}`)
	n.exo("chat gpt-4o Hi --format {", "", exitUsage, "--format must be")
	n.exo("rm gpt-4o", "", 1, "exo alias remove gpt-4o")
	n.exo("unload gpt-4o", "", 0, "unloaded org/tiny")
}

func TestUnloadTakesAPartOfANameUnlessThatIsAnotherModel(t *testing.T) {
	n, larger := newFakeNode(t), instanceOn("one", 1)
	larger.Model = "org/tiny-granite"
	n.change(func(c *overview.Cluster) { c.Instances = append(c.Instances, larger) })
	n.exo("unload tiny", "", 1, "neither a loaded model")
	n.exo("unload granite", "", 0, "unloaded org/tiny-granite")
	n.exo("--version", "", 0, "exo "+release+" (protocol")
}

func TestPsListsRequestsAndCancelTakesTheStartOfAnID(t *testing.T) {
	n := newFakeNode(t)
	n.change(func(c *overview.Cluster) { c.Instances = append(c.Instances, instanceOn("one", 2)) })
	n.reply("/v1/requests", 200, `{"silent": ["aa11"], "requests": [{"id": "1234abcd-9", "model": "org/tiny", "key": "ann", "node": "bb22", "state": "decode",
		"age_seconds": 12, "prompt_tokens": 30, "generation_tokens": 400}, {"id": "12345678-9"}]}`)
	n.exo("ps", "", 0, "studio, mini", "1234abcd  tiny   ann  mini  decode  12", "400", "studio does not answer")
	n.exo("cancel 1234 1234A", "", 1, "2 requests begin", "cancelled 1234abcd-9")
	n.wantCalls("POST /v1/cancel/1234abcd-9")
}

func TestAnInstanceWhoseLastRequestHasJustEndedMakesWay(t *testing.T) {
	n, lagging := newFakeNode(t), instanceOn("one", 1)
	lagging.OnDemand, lagging.Running = true, 1
	n.change(func(c *overview.Cluster) { c.Instances = append(c.Instances, lagging) })
	n.reply("/v1/requests", 200, `{"requests": [{"model": "org/tiny"}]}`)
	n.exo("bench tiny", "", 1, "is loaded")
	n.reply("/v1/requests", 200, `{"requests": []}`)
	n.exo("load tiny --nodes 2", "", 0, "unloaded instance one")
}

func TestLogsFollowANodeThroughItsAbsence(t *testing.T) {
	n, calls := newFakeNode(t), 0
	n.replies["/v1/nodes/bb22/log"] = func(w http.ResponseWriter, r *http.Request) {
		calls++
		w.WriteHeader([]int{200, 404, 200, 401}[calls-1])
		fmt.Fprintf(w, `{"lines": ["%d after <%s>"], "cursor": "c%[1]d"}`, calls, r.URL.Query().Get("after"))
	}
	n.exo("logs mini -f", "", 1, "1 after <>\n3 after <c1>\n", "Waiting for it")
}
