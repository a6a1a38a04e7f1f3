package menu

import (
	"slices"
	"testing"
	"time"

	"exo/core"
	"exo/http/overview"
)

// A reader follows the news of a cluster that the test changes.
type reader struct {
	t    *testing.T
	news News
	view overview.Cluster
	now  time.Time
	gap  time.Duration
}

func (r *reader) happen(i overview.Incident) {
	r.gap += time.Second
	r.now = r.now.Add(r.gap)
	i.At = r.now
	r.view.Incidents = append([]overview.Incident{i}, r.view.Incidents[:min(len(r.view.Incidents), 63)]...)
}

// want also checks that the same overview raises nothing a second time.
func (r *reader) want(titles ...string) {
	r.t.Helper()
	for _, titles := range [][]string{titles, nil} {
		view := r.view
		view.Incidents = slices.Clone(view.Incidents)
		if got := r.news.Step(view); !slices.EqualFunc(got, titles, func(n Notice, title string) bool { return n.Title == title }) {
			r.t.Fatalf("got %q, want %q", got, titles)
		}
	}
}

var crash = overview.Incident{Kind: core.InstanceFailed, Instance: "one", Node: "aa", Outcome: core.StillOngoing, Summary: "crash"}

func TestAnIncidentIsAnnouncedOnce(t *testing.T) {
	r := reader{t: t, view: twoNodes()}
	r.happen(overview.Incident{Kind: core.NodeJoined, Node: "aa", Summary: "history"})
	r.want()
	r.happen(crash)
	r.happen(overview.Incident{Kind: core.MasterChanged, Node: "aa"})
	r.happen(overview.Incident{Kind: core.NodeRestarted, Node: r.view.Self})
	r.happen(overview.Incident{Kind: core.NodeLost, Node: "aa", Summary: "lost"})
	r.want("crash", "lost")

	// The node revises what it knows, and the clock jumps as the computer wakes.
	r.view.Incidents[3].Outcome, r.view.Incidents[3].Node, r.view.Incidents[0].Kind = core.Recovered, "bb", core.NodeRemoved
	for i := range r.view.Incidents {
		r.view.Incidents[i].At = r.view.Incidents[i].At.Add(time.Hour + time.Duration(i%2)*time.Millisecond)
	}
	r.want()

	r.view.Incidents = nil // The node has restarted.
	r.happen(crash)
	r.want("crash")
}

func TestAFullLogOfOneFaultStillHasNews(t *testing.T) {
	r := reader{t: t, view: twoNodes()}
	r.want()
	for range 100 {
		r.happen(crash)
		r.want("crash")
	}
}

func TestABurstIsSummedUp(t *testing.T) {
	r := reader{t: t, view: twoNodes()}
	r.want()
	for range 10 {
		r.happen(crash)
	}
	r.want("8 more things happened", "crash", "crash")
}

func TestADownloadIsAnnouncedWhenItEndsEverywhere(t *testing.T) {
	r := reader{t: t, view: twoNodes()}
	states := func(onA, onB overview.CopyState) {
		r.view.Copies = []overview.Copy{{Node: "aa", Model: "org/tiny", State: onA}, {Node: "bb", Model: "org/tiny", State: onB}}
	}
	states(overview.Complete, overview.Downloading)
	r.want()
	states(overview.Complete, overview.Partial) // Paused.
	r.want()
	states(overview.Downloading, overview.Complete)
	r.want()
	states(overview.Partial, overview.Complete) // All that its shard needs.
	r.want("tiny is downloaded")

	states(overview.Downloading, overview.Downloading)
	r.want()
	states(overview.Complete, overview.Complete)
	r.want("tiny is downloaded")

	states(overview.Complete, overview.Downloading)
	r.want()
	states(overview.Complete, overview.Failed)
	r.want("tiny could not be downloaded")
}
