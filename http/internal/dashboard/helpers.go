package dashboard

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/markdown"
	"exo/http/overview"
)

// hues is how many colours the style sheet has for instances and nodes.
const hues = 6

var helpers = template.FuncMap{
	"size": overview.Size, "rate": overview.Rate, "count": overview.Count, "short": overview.ShortName, "code": markdown.Code,
	"seconds": seconds, "speed": speed, "hue": hue, "instanceHue": instanceHue, "clip": clip, "join": strings.Join, "hubLink": hubLink, "linkKind": linkKind, "bar": barOf,
	"number": humanize.Comma, "tokens": func(n int) string { return humanize.Comma(int64(n)) + " tokens" },
	"format":  formatLabel,
	"json":    func(value any) string { return string(jsonio.Marshal(value)) },
	"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	"ago":     func(t time.Time) string { return ago(time.Since(t)) },
}

func seconds(s float64) string { return overview.Duration(time.Duration(s * float64(time.Second))) }

func ago(age time.Duration) string {
	switch {
	case age < time.Minute:
		return "just now"
	case age < 90*time.Minute:
		return fmt.Sprintf("%.0f min ago", age.Minutes())
	}
	return overview.Duration(age) + " ago"
}

func speed(tokensPerSecond float64) string {
	if tokensPerSecond < 10 {
		return fmt.Sprintf("%.1f tok/s", tokensPerSecond)
	}
	return fmt.Sprintf("%.0f tok/s", tokensPerSecond)
}

// formatLabel names safetensors by their engine, as the hub's repositories do.
func formatLabel(format cluster.Format) string {
	if format == cluster.GGUF {
		return "GGUF"
	}
	return "MLX"
}

func hue(index int) string { return fmt.Sprint("hue-", max(index, 0)%hues) }

// instanceHue skips the colours of the first two nodes.
func instanceHue(index int) string { return hue(index + 2) }

func nodeHue(c overview.Cluster, id cluster.NodeID) string {
	return hue(slices.IndexFunc(c.Nodes, func(n overview.Node) bool { return n.ID == id }))
}

// clip shortens a label for SVG, which cannot wrap. It keeps the end, where names tend to differ.
func clip(most int, text string) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1-most/3]) + "…" + string(runes[len(runes)-most/3:])
	}
	return text
}

// hubLink is empty for a local folder.
func hubLink(model cluster.ModelID) string {
	repo, tag := model.Split()
	if strings.HasPrefix(string(repo), "local/") || (tag != "" && !strings.Contains(string(repo), "/")) { // The second is Ollama's.
		return ""
	}
	return "https://huggingface.co/" + string(repo)
}

func linkKind(kind string) string {
	return map[string]string{
		"rdma": "RDMA", "thunderbolt": "Thunderbolt", "ethernet": "Ethernet", "wifi": "Wi-Fi", "loopback": "Loopback",
		"relayed": "Relayed", "unknown": "Network",
	}[kind]
}

// A segment is one shard's part of the bar that shows a model's split. Start and Width are percentages.
type segment struct {
	overview.Shard
	Name, Hue, Holds string
	Start, Width     float64
}

func barOf(c overview.Cluster, i overview.Instance) []segment {
	bar := make([]segment, len(i.Shards))
	for rank, shard := range i.Shards {
		start, end, whole := shard.StartLayer, shard.EndLayer, max(i.Layers, 1)
		if i.Tensor {
			start, end, whole = rank, rank+1, len(i.Shards)
		}
		bar[rank] = segment{
			Shard: shard, Name: c.Name(shard.Node), Hue: nodeHue(c, shard.Node), Holds: i.Holds(shard),
			Start: tenths(100 * float64(start) / float64(whole)), Width: tenths(100 * float64(end-start) / float64(whole)),
		}
	}
	return bar
}

// tenths rounds a coordinate, so that the markup is short and changes only when something visibly moves.
func tenths(x float64) float64 { return math.Round(10*x) / 10 }
