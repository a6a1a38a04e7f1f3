//go:build clients && linux

package chaos

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

const monitoring = "../http/metrics"

func TestPrometheusRulesFireOnlyWhenTheyShould(t *testing.T) {
	runIn(t, monitoring, "promtool", "check", "rules", "alerts.yml")
	runIn(t, monitoring, "promtool", "test", "rules", "testdata/alerts_test.yml")
	rules, err := os.ReadFile(monitoring + "/alerts.yml")
	rig.Check(t, err)
	tests, err := os.ReadFile(monitoring + "/testdata/alerts_test.yml")
	rig.Check(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(rules, -1) {
		if !bytes.Contains(tests, alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func TestPrometheusHasDataForEveryPanelAndRule(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Pipeline()
	prometheus := startPrometheus(t, c, a, b)
	// A rate needs samples from before and after the event.
	wantSense(t, b)
	awaitData(t, c, prometheus, `count(exo_prefix_cache_queries_total) and count(up == 1) == 2`)
	wantSense(t, b)
	a.SignalRunner(syscall.SIGKILL)
	wantSense(t, b)

	queries := slices.Concat(panelQueries(t), ruleQueries(t, prometheus))
	if len(queries) < 40 {
		t.Fatalf("found only %d queries", len(queries))
	}
	for _, query := range queries {
		if query != "exo_kernel_fallback" { // This model has a kernel for everything, and so no series.
			awaitData(t, c, prometheus, query)
		}
	}
	awaitData(t, c, prometheus, `sum(exo_prefix_cache_hits_total) > 0 and sum(exo_request_queue_time_seconds_count) >= 2`)

	load := b.StartLoad(2, rig.Counting(40), b.Ask(rig.Counting(40)))
	awaitData(t, c, prometheus, `sum(exo_num_requests_running) == 2 and max(exo_kv_cache_usage_perc) > 0`)
	load.Finish()
	awaitData(t, c, prometheus, `sum(exo_num_requests_running) == 0 and max(exo_kv_cache_usage_perc) == 0`)

	for _, n := range []*rig.Node{a, b} {
		text, err := n.API.Send(http.MethodGet, "/metrics", nil)
		rig.Check(t, err)
		check := exec.Command("promtool", "check", "metrics")
		check.Stdin = bytes.NewReader(text)
		if complaints, err := check.CombinedOutput(); err != nil {
			t.Errorf("promtool, on node %s: %v\n%s", n.Name, err, complaints)
		}
	}
}

func startPrometheus(t *testing.T, c *rig.Cluster, nodes ...*rig.Node) api.Client {
	t.Helper()
	dir := t.TempDir()
	rules, err := filepath.Abs(monitoring + "/alerts.yml")
	rig.Check(t, err)
	var targets []string
	for _, n := range nodes {
		targets = append(targets, fmt.Sprintf("%q", strings.TrimPrefix(n.API.URL, "http://")))
	}
	config := fmt.Appendf(nil, "global: {scrape_interval: 1s}\nrule_files: [%q]\nscrape_configs: [{job_name: exo, static_configs: [{targets: [%s]}]}]\n",
		rules, strings.Join(targets, ", "))
	rig.Check(t, os.WriteFile(filepath.Join(dir, "config.yml"), config, 0o600))

	cmd := exec.Command("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir = dir
	server, err := proc.Start(cmd)
	rig.Check(t, err)
	t.Cleanup(func() {
		server.Signal(os.Kill)
		server.ExitCode()
	})
	listening := regexp.MustCompile(`"Listening on".* address=(\S+)`)
	c.Await("Prometheus to start", func() bool {
		if server.Exited() {
			t.Fatalf("Prometheus has exited:\n%s", server.Output())
		}
		return listening.MatchString(server.Output()) && strings.Contains(server.Output(), "ready to receive")
	})
	return api.Client{URL: "http://" + listening.FindStringSubmatch(server.Output())[1], HTTP: http.DefaultClient}
}

// awaitData waits for a query to give a number.
func awaitData(t *testing.T, c *rig.Cluster, prometheus api.Client, query string) {
	t.Helper()
	type series struct{ Value [2]any }
	c.Await("data for "+query, func() bool {
		var reply struct{ Data struct{ Result []series } }
		getJSON(t, prometheus, "/api/v1/query?query="+url.QueryEscape(query), &reply)
		return slices.ContainsFunc(reply.Data.Result, func(s series) bool { return s.Value[1] != "NaN" })
	})
}

func panelQueries(t *testing.T) (queries []string) {
	t.Helper()
	text, err := os.ReadFile(monitoring + "/grafana.json")
	rig.Check(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	decodeJSON(t, text, &dashboard)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "exo", "$__rate_interval", "15m").Replace(target.Expr))
		}
	}
	return append(queries, `exo_build_info{job="exo"}`) // Where the dashboard finds its clusters.
}

// ruleQueries gives each alert without its threshold, which a healthy cluster does not reach.
func ruleQueries(t *testing.T, prometheus api.Client) (queries []string) {
	t.Helper()
	var reply struct {
		Data struct {
			Groups []struct{ Rules []struct{ Query string } }
		}
	}
	getJSON(t, prometheus, "/api/v1/rules", &reply)
	for _, rule := range reply.Data.Groups[0].Rules {
		queries = append(queries, regexp.MustCompile(` [<=>]+ [\d.]+$`).ReplaceAllString(rule.Query, ""))
	}
	return queries
}
