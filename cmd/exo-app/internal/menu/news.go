package menu

import (
	"fmt"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"

	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// maxNotices is how many one overview may raise. A laptop that wakes can find dozens of incidents.
const maxNotices = 3

// A Notice is a notification, in plain text.
type Notice struct{ Title, Body string }

// NewNotice makes any text fit for a notification.
func NewNotice(title, body string) Notice {
	return Notice{Line(title), ansi.Truncate(flat(body), maxLines*paragraphWidth, "…")}
}

// News remembers what has been announced. The zero value has seen nothing.
type News struct {
	started     bool
	incidents   []overview.Incident
	downloading map[download]bool
}

type download struct {
	node  cluster.NodeID
	model cluster.ModelID
}

// Step returns what has happened since the last overview. The first one is history, and raises nothing.
func (n *News) Step(view overview.Cluster) (notices []Notice) {
	if !n.started {
		*n = News{started: true, incidents: view.Incidents, downloading: map[download]bool{}}
	}
	for _, i := range slices.Backward(added(n.incidents, view.Incidents)) {
		if isNews(view, i) {
			notices = append(notices, NewNotice(i.Summary, i.Detail))
		}
	}
	n.incidents = view.Incidents
	notices = append(notices, n.downloads(view)...)
	if len(notices) > maxNotices {
		more := Notice{fmt.Sprintf("%d more things happened", len(notices)-maxNotices+1), "The dashboard lists them."}
		return append([]Notice{more}, notices[len(notices)-maxNotices+1:]...)
	}
	return notices
}

// isNews leaves out elections, which follow from other incidents, and this node's own comings and goings.
func isNews(view overview.Cluster, i overview.Incident) bool {
	return i.Kind != core.MasterChanged && (i.Instance != "" || i.Node != view.Self)
}

// added returns the incidents at the head of a log that an earlier log lacks. Incidents have no ids, their
// kind may change, and their times shift with the clock. So they are matched by subject and spacing.
func added(before, now []overview.Incident) []overview.Incident {
	for count := range now {
		rest := now[count:]
		if len(rest) <= len(before) && slices.EqualFunc(rest, before[:len(rest)], func(a, b overview.Incident) bool {
			drift := rest[0].At.Sub(a.At) - before[0].At.Sub(b.At)
			return a.Instance == b.Instance && (a.Instance != "" || a.Node == b.Node) && drift.Abs() < 5*time.Millisecond
		}) {
			return now[:count]
		}
	}
	return now
}

// downloads announces a model once no node is fetching it any more.
func (n *News) downloads(view overview.Cluster) (notices []Notice) {
	announced := map[cluster.ModelID]bool{}
	for _, c := range view.Copies {
		key, title := download{c.Node, c.Model}, name(overview.ShortName(c.Model))
		switch {
		case isDownloading(c):
			n.downloading[key] = true
		case !n.downloading[key]:
		case c.State == overview.Failed:
			delete(n.downloading, key)
			notices = append(notices, NewNotice(title+" could not be downloaded", "On "+view.Name(c.Node)+": "+c.Error))
		case c.State == overview.Complete || holdsShard(view, key):
			delete(n.downloading, key)
			elsewhere := slices.ContainsFunc(view.Copies, func(other overview.Copy) bool { return other.Model == c.Model && isDownloading(other) })
			if !elsewhere && !announced[c.Model] {
				announced[c.Model] = true
				notices = append(notices, NewNotice(title+" is downloaded", ""))
			}
		}
	}
	return notices
}

// holdsShard tells a partial copy that is all that its node needs from a paused download.
func holdsShard(view overview.Cluster, d download) bool {
	return slices.ContainsFunc(view.Instances, func(i overview.Instance) bool {
		return i.Model == d.model && i.State == core.Ready && slices.ContainsFunc(i.Shards, func(s overview.Shard) bool { return s.Node == d.node })
	})
}
