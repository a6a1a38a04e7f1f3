package http

import (
	"encoding/json"
	"html"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"exo/core/cluster"
)

const everyPart = "/ui/live?part=status&part=summary&part=warnings&part=topology&part=minimap&part=instances&part=charts&part=timeline&part=devices&part=downloads&part=links&part=members"

var fragments = []string{everyPart, "/ui/models", "/ui/picks", "/ui/launch?model_id=org/model", "/ui/integrations?origin=http://studio:52415"}

func dashboardCluster() *fakeNode {
	node := twoNodes()
	node.config.Catalog.Proven = func(card cluster.Card) cluster.Card { return card }
	return node
}

func TestBrowsersGetTheDashboardAndOthersTheProbe(t *testing.T) {
	node := dashboardCluster()
	request := localRequest("GET", "/", "")
	request.Header.Set("Accept", "text/html,*/*")
	shell := node.serve(request)
	if policy := shell.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'; script-src 'self'") ||
		strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	for _, match := range regexp.MustCompile(`(?:src|href)="(/[^"]*)"`).FindAllStringSubmatch(shell.Body.String(), -1) {
		node.call(t, "GET", match[1], "", 200)
	}
	if probe := node.call(t, "GET", "/", "", 200); probe != "Ollama is running" {
		t.Errorf("a probe gets %.80q", probe)
	}
	for _, path := range []string{"/ui/assets/", "/ui/assets/../templates/shell.html", "/ui/assets/chat"} {
		node.call(t, "GET", path, "", 404)
	}
	node.call(t, "GET", "/ui/live?part=shell", "", 400)
}

func TestTheDashboardLoadsNothingFromElsewhere(t *testing.T) {
	assets := os.DirFS("internal/dashboard/assets")
	err := fs.WalkDir(assets, ".", func(path string, _ fs.DirEntry, err error) error {
		content, _ := fs.ReadFile(assets, path)
		if found := regexp.MustCompile(`https?://\S*`).Find(content); found != nil && path != "logo.svg" {
			t.Errorf("%s names %s", path, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAKeyGuardsAllOfTheDashboardThatKnowsAnything(t *testing.T) {
	node := dashboardCluster()
	node.config.Guard.ClusterKey = "exo-sesame"
	for _, path := range append(fragments, "/ui/hub", "/ui/keys", "/ui/aliases") {
		node.call(t, "GET", path, "", 401)
	}
	node.call(t, "POST", "/ui/markdown", `{"text": "a"}`, 401)
	node.call(t, "POST", "/ui/pdf", "%PDF-", 401)
	node.call(t, "GET", "/ui/assets/main.js", "", 200)
}

// markup returns a fragment, or all the parts of a live frame.
func markup(t *testing.T, node *fakeNode, path string) string {
	t.Helper()
	body := node.call(t, "GET", path, "", 200)
	_, data, live := strings.Cut(body, "\ndata: ")
	if !live {
		return body
	}
	var all strings.Builder
	for _, part := range at(t, data, "parts").(map[string]any) {
		all.WriteString(part.(string))
	}
	return all.String()
}

func TestNamesStayText(t *testing.T) {
	const name = `"><b x='$(id)`
	node := dashboardCluster()
	hostile := card
	hostile.Model, hostile.Family, hostile.Quantization = name, name, name
	node.view.State.Records[2].Spec = &cluster.InstanceSpec{Card: hostile}
	for i := range node.view.Nodes {
		status := &node.view.Nodes[i].Status
		status.Profile.Name, status.Profile.Chip, status.Profile.Device = name, name, name
		status.DownloadFailures = []cluster.DownloadFailure{{Model: name, Err: name}}
	}
	for _, path := range fragments {
		page := markup(t, node, path)
		if strings.Contains(page, "<b x") || strings.Contains(page, "ZgotmplZ") || strings.Contains(page, " style=") {
			t.Errorf("%s has %s", path, page)
		}
		if path != "/ui/picks" && !strings.Contains(html.UnescapeString(page), name) {
			t.Errorf("%s does not show the name", path)
		}
	}
}

func TestSnippetsHaveTheContextThatTheModelIsLoadedWith(t *testing.T) {
	node := dashboardCluster()
	node.view.State.Records[2].Spec.Options = cluster.Options{Context: 2048, Limited: true}
	page := markup(t, node, "/ui/integrations?origin=https://studio&model=org/model")
	if !strings.Contains(page, ">2048<") || strings.Contains(page, ">8192<") {
		t.Errorf("the page is %s", page)
	}
}

func TestSnippetsAreWellFormedWhateverTheModelIsCalled(t *testing.T) {
	const name = `it's/"$(false)\`
	node := dashboardCluster()
	node.view.State.Records[2].Spec.Card.Model = name
	page := markup(t, node, "/ui/integrations?origin=https://studio&model="+url.QueryEscape(name))
	checked := map[string]int{}
	for _, block := range regexp.MustCompile(`(?s)<figcaption><span>(\w+)</span>.*?<code>(.*?)</code>`).FindAllStringSubmatch(page, -1) {
		language, code := block[1], html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(block[2], ""))
		var err error
		switch checked[language]++; language {
		case "json":
			err = json.Unmarshal([]byte(code), new(any))
		case "toml":
			err = toml.Unmarshal([]byte(code), new(any))
		case "sh":
			if strings.Contains(code, "claude") {
				var out []byte
				if out, err = exec.Command("sh", "-c", `claude() { printf %s "$2"; }; `+code).Output(); string(out) != name {
					t.Errorf("claude gets %q", out)
				}
			}
		}
		if err != nil || !strings.Contains(code, "https://studio") {
			t.Errorf("%v in %s", err, code)
		}
	}
	if checked["json"] != 3 || checked["toml"] != 1 || checked["sh"] != 3 {
		t.Errorf("found %v", checked)
	}
}

func TestAnEmbedderOffersNoChat(t *testing.T) {
	node := dashboardCluster()
	chats := func() int { return strings.Count(markup(t, node, "/ui/live?part=instances"), `data-action="chat"`) }
	before := chats()
	node.view.State.Records[2].Spec.Card.Kind = cluster.EmbeddingModel
	if after := chats(); after != before-1 {
		t.Errorf("%d instances offered a chat, and now %d do", before, after)
	}
}

func TestTheOverviewSaysWhatRunsWhereAndWhatIsWrong(t *testing.T) {
	wantJSON(t, twoNodes().call(t, "GET", "/v1/cluster", "", 200),
		"master", `"a"`, "nodes.1.backend", `"MlxMetal"`, "nodes.0.memory_used_bytes", "5", "links.0.address", `"10.0.0.2"`,
		"instances.1.state", `"starting"`, "instances.1.progress", "0.2", "instances.1.context_length", "4096", "instances.1.shards.1.start_layer", "20",
		"copies.0.state", `"downloading"`, "copies.1.read_only", "true", "incidents", "[]",
		"warnings.0.code", `"parked"`, "warnings.0.command", `"exo unload parked"`, "warnings.1.code", `"peer_incompatible"`)
}
