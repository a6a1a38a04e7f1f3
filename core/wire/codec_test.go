package wire

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var record = flag.Bool("record", false, "write the fixtures that are missing; existing ones are never changed")

var (
	session    = SessionID{Master: "master", Spell: 7}
	generation = Generation{Session: session, Index: 9}
	card       = Card{
		Model: "org/model", Revision: "abc", Family: "llama", Quantization: "4bit", DType: BFloat16, Bytes: 1 << 33, EdgeBytes: 1 << 20,
		KVWidth: 384, Layers: 30, HiddenSize: 576, KVHeads: 3, ContextLength: 8192, SupportsTensor: true, Cuts: []int{10, 20},
	}
	divisible  = Card{Model: "m", Bytes: 1, Layers: 1, Dimensions: []Dimension{{"MLP channels", 128, 64, Roughly}}, EdgesEverywhere: true, Vocabulary: 9}
	assignment = Assignment{Instance: "instance", Generation: generation, Transfer: Float32, Shards: []Shard{
		{Member: Member{"a", 1}, StartLayer: 10, EndLayer: 30, Bytes: 1 << 30, IP: "10.0.0.1", RingPort: 52416, PlanPort: 52417},
	}}
	failure = &Failure{
		Cause: CauseRingAbort, Node: "a", Detail: "detail", Evidence: []string{"not UTF-8: \xff"},
		Diagnostics: []Diagnostic{{RingSocketError, "line", 54}},
	}
	instance = Instance{ID: "instance", Assignment: &assignment, Waiting: "why", Parked: true, Failures: 5, LastFailure: failure}
	records  = []Record{
		{ID: "deleted", Version: Version{2, "master"}, DeletedBy: "command"},
		{ID: "instance", Version: Version{1, "master"}, Wish: &Wish{Card: card, MinNodes: 2, Witnesses: []NodeID{"a"}}},
	}
	heartbeat = Heartbeat{
		Seq: 1, Hears: 2, Standing: Standing{session, true, 3}, Applied: 4, Stored: 5, Memory: Memory{6, 7, 8, 9, 10}, Read: 11, Leaving: true,
	}
	reading = Reading{
		Version: 3,
		Profile: Profile{
			Name: "name", Machine: "machine", Chip: "chip", OSVersion: "os", OSBuild: "build", Release: "0.1.0", Backend: Metal,
			Interfaces: []Interface{{Name: "en0", IP: "10.0.0.1"}}, RunnerPorts: PortRange{52416, 52479},
		},
		Links:     []Link{{Peer: "b", Addr: "10.0.0.2:52414"}},
		Shelf:     Shelf{Models: []LocalModel{{card, "/models", 1, true}}, DiskTotal: 2, DiskAvailable: 3},
		Downloads: []Download{{Model: "org/model", Dir: "/models", Done: 1, Total: 2, Resumed: 3, BytesPerSecond: 4, FilesDone: 5, Files: 6}},
		Runners: []RunnerReport{{
			Assignment: assignment, Phase: Failed, Progress: 1, LayersLoaded: 2, Requests: []RequestID{"request"}, Proven: true, Failure: failure,
		}},
	}
	prompt = Prompt{
		Messages: []ChatMessage{{Role: "user", Content: "héllo", Name: "name"}}, MaxTokens: 1, Stop: []string{"stop"}, Seed: 1 << 63, Date: "2026-01-02",
		Sampling: Sampling{
			Temperature: new(0.0), TopP: new(0.9), TopK: new(0), MinP: new(0.05),
			RepetitionPenalty: new(1.1), RepetitionWindow: new(20), PresencePenalty: new(-1.0), FrequencyPenalty: new(1.0),
		},
		Logprobs: true, TopLogprobs: 2, Thinking: new(false), ReasoningEffort: "none",
	}
)

// samples set every field that protocol version 1 began with. A later field gets a sample and a
// fixture of its own: these show that what older nodes send still reads.
var samples = map[string]Message{
	"heartbeat": &heartbeat,
	"reading":   &reading,
	"goodbye":   &Goodbye{},
	"join":      &Join{Heartbeat: heartbeat, Reading: reading, Records: records},
	"snapshot": &Snapshot{State: State{
		Session: session, Index: 9, Records: records, Members: []Member{{"a", 1}}, Expected: []NodeID{"b"}, Instances: []Instance{instance},
	}},
	"append": &Append{session, []Entry{
		{Index: 1, Record: &records[1]}, {Index: 2, Joined: &Member{"a", 1}}, {Index: 3, Expected: "b"}, {Index: 4, Left: "b"}, {Index: 5, Instance: &instance},
	}},
	"submit":   &Submit{session, 2, 1, Command{ID: "command", Place: &Place{Card: card, MinNodes: 2, Reuse: true}, Delete: "one", Get: "two"}},
	"reply":    &Reply{"command", Answer{Refusal: &Refusal{NoFit, "why"}, Instance: instance, Card: card}},
	"dispatch": &Dispatch{generation, Job{Request: "request", Attempt: 3, Prompt: prompt, Replay: []int32{1, 70_000}}, true},
	"claims":   &Claims{4, []Claim{{3, 2}}},
	"outputs": &Outputs{[]Output{{
		Request: "request", Attempt: 3, Position: 2, Tokens: []int32{5}, Text: "text", Prefill: &Prefill{1, 2},
		Logprobs: []Logprob{{[]byte{0xe2}, -0.5, []Logprob{{[]byte("a"), -1.5, nil}}}},
		Finish: &Finish{
			Reason: Stopped, StopString: "stop", Error: "error", Field: "field",
			PromptTokens: 1, CompletionTokens: 2, PromptRate: 3.5, GenerationRate: 4.5, PeakBytes: 5,
		},
	}}},
	"dropped": &Dropped{3, failure},

	"outputs-cached": &Outputs{[]Output{{Request: "request", Finish: &Finish{Reason: Length, CachedTokens: 1, DraftedTokens: 3, AcceptedTokens: 2}}}},
	"reading-cached": &Reading{Runners: []RunnerReport{{Assignment: Assignment{Shards: []Shard{{Member: Member{"a", 1}, EndLayer: 1, CacheBytes: 5}}}, Prefixes: []uint32{1, 1 << 31}}}},
	"submit-tensor":  &Submit{Command: Command{Place: &Place{Card: divisible, Options: Options{Tensor: true, RDMA: true, Draft: &card}}}},
	"reading-rdma": &Reading{
		Profile: Profile{RDMA: []RDMAPort{{"rdma_en3", "near", "far", "80 Gb/s"}}},
		Runners: []RunnerReport{{Assignment: Assignment{Tensor: true, Shards: []Shard{{Devices: []string{"", "rdma_en3"}, Coordinator: "10.0.0.1"}}}}},
	},
	"join-on-demand": &Join{
		Reading:  Reading{Demands: []Demand{{"org/model", -1, true}}},
		OnDemand: []Instance{{ID: "instance", OnDemand: &OnDemand{Wish{Card: card}, time.Minute, true}}},
	},
	"append-on-demand": &Append{session, []Entry{
		{Index: 1, Unloaded: "instance"}, {Index: 2, Record: &Record{ID: "chosen", Wish: &Wish{Card: card, Runners: []string{"runner"}}}},
	}},
	"snapshot-links":      &Snapshot{State{InstanceLinks: []InstanceLink{link}}, true},
	"join-links":          &Join{Reading: Reading{Profile: Profile{Features: []Feature{SharesPrefill}}}, InstanceLinks: []InstanceLink{link}},
	"append-links":        &Append{session, []Entry{{Index: 1, InstanceLink: &link}}},
	"submit-link":         &Submit{Command: Command{Link: &link}},
	"dispatch-read-ahead": &Dispatch{Job: Job{Prompt: Prompt{Task: ReadAhead, Delivery: &Delivery{"request", 1, "g", 2, []Recipient{{"a", []int{3}}}}}}},
	"outputs-delegated":   &Outputs{[]Output{{Request: "request", Finish: &Finish{Reason: Length, DelegatedTokens: 1}}}},
	"dispatch-images":     &Dispatch{Job: Job{Prompt: Prompt{Messages: []ChatMessage{{Images: []Image{{At: 1, Data: []byte{2}}}}}}}},
	"order-sees":          &Order{Card: Card{Sees: true}},
	"order-tower":         &Order{Card: Card{TowerRepo: "org/tower", Tower: &Card{Model: "org/tower", IsTower: true}}},
	"order":               &Order{"command", DeleteFiles, card},
	"reading-downloads": &Reading{
		Shelf:     Shelf{Parts: []Part{{card, "/models", 1, 2, []string{"config.json"}, 3}}, Offline: true, NoDownloads: true},
		Downloads: []Download{{Model: "org/model", Revision: "commit", Each: []FileProgress{{"config.json", 4, 3, 2, 1, FileTaken}}, Hubless: true}},
		Pulls:     []Pull{{"pull", "b", card}},
		Setbacks:  []Setback{{"org/model", "why", []CommandID{"pull"}}},
	},
	"submit-card": &Submit{Command: Command{AddCard: &AddCard{listing, &CardFile{"a", "digest"}}, RemoveCard: "org/model"}},
	"join-cards": &Join{
		Reading: Reading{Profile: Profile{
			Interfaces: []Interface{{"eth0", "10.0.0.1", Ethernet, 1000}}, RDMAEnabled: true,
			Thunderbolt: []RDMAPort{{Device: "rdma_en2"}}, Bridge: &Bridge{"service", true}, Device: "Metal",
		}},
		CustomCards: []CustomCard{{"org/model", Version{1, "a"}, "command", &listing, []CardFile{{"a", "digest"}}}},
	},
	"dispatch-drawing": &Dispatch{Job: Job{Prompt: Prompt{Task: Draw, Drawing: &Drawing{"a cat", 64, 96, 2, "low", "webp", 80, 1, "a dog", 4, 3, 2.5, []byte{1}}}}},
	"outputs-picture":  &Outputs{[]Output{{Request: "request", Tokens: []int32{1}, Picture: &Picture{1, 2, 3, 64, 96, []byte{4}, 5, 6, 7, 8}}}},
	"dispatch-caller":  &Dispatch{Job: Job{Prompt: Prompt{Caller: "caller", Group: "group"}}},
	"dispatch-traced":  &Dispatch{Job: Job{Prompt: Prompt{Trace: true}}},
	"outputs-traced":   &Outputs{[]Output{{Request: "request", Trace: &Trace{9, []Span{{"layers", "decode/compute", 1, 2, 3}}}}}},
	"reading-load":     &Reading{Runners: []RunnerReport{{Assignment: Assignment{Shards: []Shard{{}}}, Load: Workload{1, 2, 3, 4}}}},
	"reading-open":     &Reading{Runners: []RunnerReport{{Assignment: Assignment{Shards: []Shard{{}}}, Open: true, Fallbacks: []string{"GatherMM"}}}},
	"append-busy":      &Append{session, []Entry{{Index: 1, Instance: &Instance{Assignment: &Assignment{Shards: []Shard{{}}, TokenTime: 8, BusyTokenTime: 3}}}}},
	"heartbeat-access": &Heartbeat{Access: 1 << 63, AccessStored: true},
	"reading-keys":     &Reading{KeyUse: []KeyUse{{"hash", 2}}},
	"access": &Access{
		[]NodeRecord{{"a", 2, "name", "fingerprint", true, true}}, []Pairing{{"a", "b", true, "studio:52414"}},
		[]APIKey{{"hash", "phone", RoleUse, 2, []NodeID{"a"}, true}},
	},
	"snapshot-access": &Snapshot{State: State{Access: Access{Nodes: []NodeRecord{{Node: "a", Removed: true}}}}},
	"reply-layout":    &Reply{"command", Answer{Runners: []string{"runner"}}},
	"submit-layout":   &Submit{Command: Command{Place: &Place{Card: card, Instance: "chosen", Layout: []Pin{{"a", 10, 30, "runner"}}}, Unload: "org/model"}},
}

var link = InstanceLink{"link", Version{1, "a"}, "command", []InstanceID{"one"}, []InstanceID{"two"}}

var listing = Listing{
	card, "brand", "base", []string{"task"}, []string{"text"}, "none", Sampling{TopK: new(20)}, &Sampling{TopP: new(0.5)}, &Sampling{},
	&Vision{1, "type", "org/weights", "<image>", "org/processor"}, []Component{{"vae", "vae/", 1, 2, true, "index"}},
}

func TestMessagesMatchTheirFixtures(t *testing.T) {
	if len(samples) < len(blanks)-1 {
		t.Error("a kind of message has no sample")
	}
	for name, sample := range samples {
		path := filepath.Join("../../testdata/wire/v1", name+".hex")
		encoded := Encode(42, sample)
		if _, err := os.Stat(path); err != nil && *record {
			if err := os.WriteFile(path, fmt.Appendf(nil, "%x\n", encoded), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		fixture, _ := hex.DecodeString(strings.TrimSpace(string(text)))

		if !bytes.Equal(encoded, fixture) {
			t.Errorf("%s now encodes as %x", name, encoded)
		}
		if boot, decoded, err := Decode(fixture); err != nil || boot != 42 || !reflect.DeepEqual(decoded, sample) {
			t.Errorf("%s now decodes as %+v from boot %d: %v", name, decoded, boot, err)
		}
	}
}

func TestFieldsFromALaterReleaseAreSkipped(t *testing.T) {
	later := must(encoder.Marshal(map[int]any{
		1:  4,
		2:  []any{map[int]any{1: 3, 2: 2, 50: "new"}},
		99: map[string]any{"nested": []float64{1.5}},
	}))
	_, decoded, err := Decode(slices.Concat(Encode(1, &Claims{})[:headerBytes], later))
	if err != nil || !reflect.DeepEqual(decoded, samples["claims"]) {
		t.Fatalf("got %+v, %v", decoded, err)
	}
}

func TestUnreadableMessagesAreErrors(t *testing.T) {
	whole := Encode(1, &reading)
	uncuttable := card
	uncuttable.Cuts = []int{30}
	for want, data := range map[string][]byte{
		"cannot be 0 bytes":    nil,
		"unknown kind":         slices.Concat([]byte{200}, whole[1:]),
		"names no boot":        Encode(0, &reading),
		"EOF":                  whole[:len(whole)-1],
		"nested":               slices.Concat(whole[:headerBytes], bytes.Repeat([]byte{0x81}, 1000), []byte{0}),
		"has no shards":        Encode(1, &Append{Entries: []Entry{{Instance: &Instance{Assignment: &Assignment{}}}}}),
		"phase and failure":    Encode(1, &Reading{Runners: []RunnerReport{{Assignment: assignment, Phase: Failed}}}),
		"cannot have 0 layers": Encode(1, &Join{Records: []Record{{Wish: &Wish{Card: Card{Model: "m"}}}}}),
		"in groups of 0":       Encode(1, &Join{Records: []Record{{Wish: &Wish{Card: Card{Model: "m", Bytes: 1, Layers: 1, Dimensions: []Dimension{{Size: 8}}}}}}}),
		"names no model":       Encode(1, &Join{Records: []Record{{Wish: &Wish{Card: card, Options: Options{Draft: &Card{}}}}}}),
		"cannot have 0 bytes":  Encode(1, &Join{OnDemand: []Instance{{OnDemand: &OnDemand{Wish: Wish{Card: Card{Model: "m", Layers: 1}}}}}}),
		"cut at layer 30":      Encode(1, &Snapshot{State: State{Records: []Record{{Wish: &Wish{Card: uncuttable}}}}}),
	} {
		if _, _, err := Decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, sample := range samples {
		f.Add(Encode(1, sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		boot, message, err := Decode(data)
		if err != nil {
			return
		}
		encoded := Encode(boot, message)
		if _, again, err := Decode(encoded); err != nil || !bytes.Equal(Encode(boot, again), encoded) {
			t.Fatalf("%+v does not survive a round trip: %v", message, err)
		}
	})
}

func BenchmarkOneToken(b *testing.B) {
	message := &Outputs{[]Output{{Request: "d1eb0e28-78cd-46b6-ba39-41796a0ef46c", Attempt: 3, Position: 100, Tokens: []int32{5}, Text: " sky"}}}
	for b.Loop() {
		if _, _, err := Decode(Encode(1, message)); err != nil {
			b.Fatal(err)
		}
	}
}
