package sim

import (
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/sim/internal/world"
)

var (
	flux   = world.ImageModel("flux", cluster.FluxDev, world.GiB)
	guided = world.ImageModel("guided", cluster.QwenImage, world.GiB)
	// Each step takes 0.6 s.
	album = inference.ImageRequest{Count: 3, Partials: 2, Steps: 10}
)

// imageCluster has some nodes with image models, and lastly one without.
func imageCluster(t *testing.T, seed uint64, generating int) (w *world.World, front *world.Node) {
	w = world.New(t, seed)
	for i := range generating {
		w.Add(string(rune('a' + i))).ImageModels = true
	}
	front = w.Add("z")
	w.StartAll()
	return w, front
}

func TestEachImageArrivesOnceWhateverFails(t *testing.T) {
	for name, fail := range map[string]func(*world.Runner){
		"killed": func(r *world.Runner) { r.Kill("signal: killed") },
		"frozen": (*world.Runner).Freeze,
		"wedged": (*world.Runner).Wedge,
		"lost":   func(r *world.Runner) { r.Node().Crash() },
	} {
		t.Run(name, func(t *testing.T) {
			for rank := range 2 {
				w, front := imageCluster(t, 1, 3)
				id := front.Serve(flux, 2)
				s, queued := front.GenerateImages(flux, album), front.GenerateImages(flux, album)
				w.Receive(4, s) // One image, and a preview of the next.
				fail(front.Rank(id, rank))

				w.WantWhole(2*time.Minute, s, queued)
				w.WantEvent(effect.EventResume, "at token 4")
				if s.Steps != album.Count*album.Steps {
					t.Errorf("the client last heard of step %d", s.Steps)
				}
			}
		})
	}
}

func TestAnImageRequestThatIsSlowIsLeftAlone(t *testing.T) {
	w, front := imageCluster(t, 1, 2)
	front.Serve(flux, 2)
	w.WantWhole(time.Minute, front.GenerateImages(flux, album))
	for _, n := range w.Nodes() {
		n.Pace.Block = 30 * time.Second // The counter of rank 0 stands still for over seven minutes.
	}
	w.WantWhole(time.Hour, front.GenerateImages(flux, inference.ImageRequest{Count: 1, Steps: 1}))
	w.WantNoEvent(effect.EventRunnerFailed, effect.EventResume)
}

func TestLargeImagesThatWereLostAreSentAgainInMessagesThatFit(t *testing.T) {
	w, front := imageCluster(t, 1, 1)
	host := front.Rank(front.Serve(flux, 1), 0).Node()
	s := front.GenerateImages(flux, inference.ImageRequest{Count: 5, Steps: 1, Width: 3000, Height: 3000})
	w.RunUntil("the job has begun", func() bool { return host.Runners()[0].Jobs() > 0 })
	w.CutOneWay(host, front)
	w.Run(3200 * time.Millisecond)
	w.Heal()
	if s.Tokens > 0 {
		t.Fatal("no picture was lost")
	}
	w.WantWhole(time.Minute, s)
	w.WantNoEvent(effect.EventResume, effect.EventUnreadable)
}

func TestACancelledImageRequestMakesWayForTheNext(t *testing.T) {
	w, front := imageCluster(t, 1, 2)
	front.Serve(flux, 2)
	endless := front.GenerateImages(flux, inference.ImageRequest{Count: 10, Partials: 1, Steps: 100})
	next := front.GenerateImages(flux, inference.ImageRequest{Count: 1, Steps: 1})
	w.Receive(1, endless)
	endless.Cancel()
	w.WantWhole(3*time.Second, next)
}

func TestImageModelsRunOnlyWhereTheyAreEnabled(t *testing.T) {
	w, front := imageCluster(t, 1, 2)
	if reason := front.Place(flux, 3).Want(cluster.NoFit).Err.Reason; !strings.Contains(reason, "2 with --image-models") {
		t.Errorf("three nodes were refused because %s", reason)
	}
	front.AddModel(flux)
	w.Settle()
	w.WantWhole(5*time.Minute, front.GenerateImages(flux, album)) // On demand, and not where the files are.

	w, front = imageCluster(t, 1, 0)
	front.AddModel(flux)
	w.Settle()
	s := front.GenerateImages(flux, album)
	if took := w.Await(s); took > time.Second || !strings.Contains(s.Err.Reason, "--image-models") {
		t.Errorf("after %s, the request was %s: %s", took, s.Ending, s.Err.Reason)
	}
	if reason := front.Place(flux, 1).Want(cluster.NoFit).Err.Reason; !strings.Contains(reason, "--image-models") {
		t.Errorf("the placement was refused because %s", reason)
	}
}

func TestARequestOfTheWrongKindLoadsNothing(t *testing.T) {
	w, front := imageCluster(t, 1, 1)
	kontext := world.ImageModel("kontext", cluster.FluxKontext, world.GiB)
	for _, card := range []cluster.Card{tiny, flux, kontext} {
		front.AddModel(card)
	}
	w.Settle()
	for reason, s := range map[string]*world.Stream{
		"no text":              front.Chat(world.Chat{Model: flux, Answer: 1}),
		"does not make images": front.GenerateImages(tiny, album),
		"only edits":           front.GenerateImages(kontext, album),
		"cannot edit":          front.GenerateImages(flux, inference.ImageRequest{Count: 1, Steps: 1, Original: []byte{1}}),
	} {
		if w.Await(s); s.Err.Code != cluster.Invalid || !strings.Contains(s.Err.Reason, reason) {
			t.Errorf("got %+v, want %q", s.Err, reason)
		}
	}
	w.WantNoEvent(effect.EventPlacement)
}

func TestTwoPipelinesBecomeOneWhenANodeIsLost(t *testing.T) {
	w, front := imageCluster(t, 1, 4)
	id := front.Serve(guided, 4)
	branched := front.Rank(id, 0).Assignment
	s := front.GenerateImages(guided, album)
	w.Receive(2, s)
	front.Rank(id, 3).Node().Crash()
	w.WantWhole(time.Minute, s)
	if now := front.Rank(id, 0).Assignment; !branched.Branched() || now.Branched() || len(now.Shards) != 3 {
		t.Errorf("the shards were %+v, and are %+v", branched.Shards, now.Shards)
	}
}

func TestACallerCanChooseTwoPipelines(t *testing.T) {
	w, front := imageCluster(t, 1, 4)
	pins := []cluster.Pin{{Node: "a", EndLayer: 10}, {Node: "b", StartLayer: 10, EndLayer: 30}, {Node: "c", StartLayer: 11, EndLayer: 30}, {Node: "d", EndLayer: 10}}
	front.Submit(cluster.Command{Place: &cluster.Place{Card: guided, Layout: pins}}).Want(cluster.NoFit)
	pins[2].StartLayer = 10
	front.Submit(cluster.Command{Place: &cluster.Place{Card: guided, Layout: pins}}).WantDone()
	w.WantWhole(5*time.Minute, front.GenerateImages(guided, album))
}

func TestALongImageRequestOutlivesFailuresBetweenItsImages(t *testing.T) {
	w, front := imageCluster(t, 1, 1)
	id := front.Serve(flux, 1)
	w.WantWhole(time.Minute, front.GenerateImages(flux, album))
	s := front.GenerateImages(flux, inference.ImageRequest{Count: 7, Steps: 100})
	for _, pictures := range []int{1, 3, 5} {
		w.RunUntil("more pictures have come", func() bool { return s.Tokens >= pictures || s.Ending != "" })
		front.Rank(id, 0).Kill("signal: killed")
	}
	w.WantWhole(10*time.Minute, s)
}

// The card is Qwen-Image-Edit's in 4 bits.
func TestEachRankOfADiffusionModelReservesWhatItUses(t *testing.T) {
	card := world.ImageModel("edit", cluster.QwenImageEdit, 27*world.GiB)
	card.EdgeBytes, card.HiddenSize, card.KVWidth = 16*world.GiB, 3072, 8*3072
	for name, c := range map[string]struct {
		gibs      []int64
		statusErr string
		caches    bool
	}{
		"one node keeps no keys":                 {gibs: []int64{32}},
		"the VAE needs room":                     {gibs: []int64{30}, statusErr: "1.3 GiB short"},
		"the second prompt has no text encoder":  {gibs: []int64{32, 14}},
		"stages keep keys":                       {gibs: []int64{28, 12, 12}, caches: true},
		"a picture has no context to be shorter": {gibs: []int64{24, 6, 6}, statusErr: "short; weights of about"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(t, 1)
			for i, gibs := range c.gibs {
				n := w.Add(string(rune('a' + i)))
				n.ImageModels, n.Memory = true, gibs*world.GiB
			}
			w.StartAll()
			first := w.Nodes()[0]
			if c.statusErr != "" {
				if reason := first.Place(card, len(c.gibs)).Want(cluster.NoFit).Err.Reason; !strings.Contains(reason, c.statusErr) {
					t.Errorf("the placement was refused because %s", reason)
				}
			} else if shards := first.Rank(first.Serve(card, len(c.gibs)), 0).Assignment.Shards; (shards[0].CacheBytes > 0) != c.caches {
				t.Errorf("the shards are %+v", shards)
			}
		})
	}
}
