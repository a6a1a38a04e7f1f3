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

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/inference"
)

var record = flag.Bool("record", false, "write the fixtures that are missing; existing ones are never changed")

var (
	session    = cluster.SessionID{Master: "master", Term: 7}
	generation = cluster.Generation{Session: session, Index: 9}
	card       = cluster.Card{
		Model: "org/model", Revision: "abc", Family: "llama", Quantization: "4bit", DType: cluster.BFloat16, Bytes: 1 << 33, EdgeBytes: 1 << 20,
		KVWidth: 384, Layers: 30, HiddenSize: 576, KVHeads: 3, ContextLength: 8192, SupportsTensor: true, Cuts: []int{10, 20},
	}
	divisible  = cluster.Card{Model: "m", Bytes: 1, Layers: 1, Dimensions: []cluster.Dimension{{Name: "MLP channels", Size: 128, Group: 64, Rule: cluster.Roughly}}, EdgesEverywhere: true, Vocabulary: 9}
	assignment = cluster.Assignment{Instance: "instance", Generation: generation, Transfer: cluster.Float32, Shards: []cluster.Shard{
		{Member: cluster.Member{Node: "a", Boot: 1}, StartLayer: 10, EndLayer: 30, Bytes: 1 << 30, IP: "10.0.0.1", RingPort: 52416, PlanPort: 52417},
	}}
	failure = &cluster.Failure{
		Cause: cluster.CauseRingAbort, Node: "a", Detail: "detail", Evidence: []string{"not UTF-8: \xff"},
		Diagnostics: []cluster.Diagnostic{{Kind: cluster.RingSocketError, Line: "line", Errno: 54}},
	}
	instance = cluster.Instance{ID: "instance", Assignment: &assignment, Message: "why", Parked: true, Failures: 5, LastFailure: failure}
	records  = []cluster.Record{
		{ID: "deleted", Version: cluster.Version{Counter: 2, Master: "master"}, DeletedBy: "command"},
		{ID: "instance", Version: cluster.Version{Counter: 1, Master: "master"}, Spec: &cluster.InstanceSpec{Card: card, MinNodes: 2, HomeNodes: []cluster.NodeID{"a"}}},
	}
	heartbeat = Heartbeat{
		Seq: 1, Hears: 2, Election: ElectionState{session, true, 3}, Applied: 4, Stored: 5, Memory: cluster.Memory{Total: 6, Available: 7, Held: 8, SwapTotal: 9, SwapAvailable: 10}, StatusVersion: 11, Leaving: true,
	}
	status = cluster.NodeStatus{
		Version: 3,
		Profile: cluster.Profile{
			Name: "name", Machine: "machine", Chip: "chip", OSVersion: "os", OSBuild: "build", Release: "0.1.0", Backend: cluster.Metal,
			Interfaces: []cluster.Interface{{Name: "en0", IP: "10.0.0.1"}}, RunnerPorts: cluster.PortRange{First: 52416, Last: 52479},
		},
		Links:     []cluster.Link{{Peer: "b", Addr: "10.0.0.2:52414"}},
		Inventory: cluster.Inventory{Models: []cluster.LocalModel{{Card: card, Dir: "/models", Bytes: 1, ReadOnly: true}}, DiskTotal: 2, DiskAvailable: 3},
		Downloads: []cluster.Download{{Model: "org/model", Dir: "/models", Done: 1, Total: 2, Resumed: 3, BytesPerSecond: 4, FilesDone: 5, Files: 6}},
		Runners: []cluster.RunnerReport{{
			Assignment: assignment, Phase: cluster.Failed, Progress: 1, LayersLoaded: 2, Requests: []inference.RequestID{"request"}, Proven: true, Failure: failure,
		}},
	}
	prompt = inference.Prompt{
		Messages: []inference.ChatMessage{{Role: "user", Content: "héllo", Name: "name"}}, MaxTokens: 1, Stop: []string{"stop"}, Seed: 1 << 63, Date: "2026-01-02",
		Sampling: inference.Sampling{
			Temperature: new(0.0), TopP: new(0.9), TopK: new(0), MinP: new(0.05),
			RepetitionPenalty: new(1.1), RepetitionWindow: new(20), PresencePenalty: new(-1.0), FrequencyPenalty: new(1.0),
		},
		Logprobs: true, TopLogprobs: 2, Thinking: new(false), ReasoningEffort: "none",
	}
)

// samples are named after their fixtures, which never change. A new field gets a sample of its own.
var samples = map[string]Message{
	"heartbeat": &heartbeat,
	"reading":   &Status{status},
	"goodbye":   &Goodbye{},
	"status-moving": &Status{cluster.NodeStatus{Version: 1, Drained: true, Detached: []cluster.Assignment{assignment}, Runners: []cluster.RunnerReport{
		{Assignment: assignment, Phase: cluster.Standby, Successor: true, Slots: []int{15, 16}},
	}}},
	"append-moving": &Append{Session: session, Entries: []cluster.Entry{{Index: 10, Instance: &cluster.Instance{ID: "i", Assignment: &assignment, Next: &assignment}}}},
	"status-relayed": &Status{cluster.NodeStatus{
		Version: 1,
		Links:   []cluster.Link{{Peer: "b", Addr: cluster.RelayAddr("c"), Fastest: &cluster.Path{Via: "c", Latency: 1, BytesPerSecond: 2}}},
		Runners: []cluster.RunnerReport{{Assignment: cluster.Assignment{Shards: []cluster.Shard{{IP: cluster.TunnelIP, Relayed: true}}}}},
	}},
	"status-llama": &Status{cluster.NodeStatus{Version: 1, Profile: cluster.Profile{
		Llama: cluster.Llama{Accelerator: cluster.OnVulkan, GPUs: []cluster.GPU{{Name: "gpu", Bus: "bus", VRAMBytes: 1, SharedBytes: 2}}, Problem: "why"},
	}}},
	"status-gguf":        &Status{cluster.NodeStatus{Version: 1, RAMBandwidth: 2, GPUBandwidth: 3, Detached: []cluster.Assignment{{Shards: []cluster.Shard{{Format: cluster.GGUF, GPUBytes: 4}}}}}},
	"heartbeat-pools":    &Heartbeat{Memory: cluster.Memory{VRAM: cluster.Pool{Total: 1, Available: 2, Held: 3}, RAM: cluster.Pool{Total: 4}}},
	"submit-experts":     &Submit{Command: cluster.Command{Place: &cluster.Place{Card: cluster.Card{Model: "m", ExpertBytes: 1}}}},
	"status-taken-ports": &Status{cluster.NodeStatus{Version: 1, Profile: cluster.Profile{TakenPorts: []int{52416}}}},
	"status-unreachable": &Status{cluster.NodeStatus{Version: 1, Runners: []cluster.RunnerReport{
		{Assignment: assignment, Phase: cluster.Decoding, Unreachable: []int{0, 2}},
	}}},
	"join": &Join{Heartbeat: heartbeat, Status: status, Records: records},
	"snapshot": &Snapshot{State: cluster.State{
		Session: session, Index: 9, Records: records, Members: []cluster.Member{{Node: "a", Boot: 1}}, Expected: []cluster.NodeID{"b"}, Instances: []cluster.Instance{instance},
	}},
	"append": &Append{session, []cluster.Entry{
		{Index: 1, Record: &records[1]}, {Index: 2, Joined: &cluster.Member{Node: "a", Boot: 1}}, {Index: 3, Expected: "b"}, {Index: 4, Left: "b"}, {Index: 5, Instance: &instance},
	}},
	"submit":   &Submit{session, 2, 1, cluster.Command{ID: "command", Place: &cluster.Place{Card: card, MinNodes: 2, Reuse: true}, Delete: "one", Get: "two"}},
	"reply":    &Reply{"command", cluster.Answer{Err: &cluster.StatusError{Code: cluster.NoFit, Reason: "why"}, Instance: instance, Card: card}},
	"dispatch": &Dispatch{generation, inference.Job{Request: "request", Attempt: 3, Prompt: prompt, Replay: []int32{1, 70_000}}, true, 0},
	"claims":   &Leases{4, []Lease{{3, 2}}},
	"outputs": &Outputs{[]inference.Output{{
		Request: "request", Attempt: 3, Position: 2, Tokens: []int32{5}, Text: "text", Prefill: &inference.Prefill{Done: 1, Total: 2},
		Logprobs: []inference.Logprob{{Bytes: []byte{0xe2}, Logprob: -0.5, Top: []inference.Logprob{{Bytes: []byte("a"), Logprob: -1.5, Top: nil}}}},
		Finish: &inference.Finish{
			Reason: inference.Stopped, StopString: "stop", Error: "error", Field: "field",
			PromptTokens: 1, CompletionTokens: 2, PromptRate: 3.5, GenerationRate: 4.5, PeakBytes: 5,
		},
	}}},
	"dropped": &Dropped{3, failure},

	"response": &Response{
		ID: cluster.ResponseID{Request: "request", Key: "hash"}, Ask: AskEntries, Round: 1, Terms: []Term{{1, cluster.Member{Node: "master", Boot: 42}, 0}, {2, cluster.Member{Node: "a", Boot: 1}, 2}},
		Length: 5, Head: 2, Age: time.Second, Transient: true, Owns: true, Owned: true, Read: true, Cancel: true, From: 1,
		Entries: []cluster.ResponseEntry{
			{Job: []byte{1}}, {Record: []byte{2}}, {Output: &inference.Output{Request: "request", Tokens: []int32{5}}},
			{End: &cluster.ResponseEnd{Err: &cluster.StatusError{Code: cluster.Cancelled, Reason: "why"}, Age: time.Second}},
		},
	},
	"dispatch-rerank": &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Task: inference.Rerank, Pooling: &inference.Pooling{
		First: 1, MaxTokens: 2, KeepEnd: true, Query: "query", Instruction: "instruction", MaxQueryTokens: 3, MaxDocumentTokens: 4,
	}}}},
	"dispatch-completion": &Dispatch{Job: inference.Job{Prompt: inference.Prompt{
		Adapter:     &inference.Adapter{Model: "org/adapter", Revision: "commit", Stamp: "stamp"},
		Grammar:     &inference.Grammar{Regex: "a+", Choices: []string{"a"}, Rules: "root ::= [a]"},
		Infill:      &inference.Infill{Suffix: "suffix", Files: []inference.SourceFile{{Name: "name", Text: "text"}}, MinIndent: 1},
		StreamCalls: true, NoSpecialTokens: true, Echo: true, IgnoreEOS: true, StopTokens: []int32{2}, MinTokens: 3,
	}}},
	"outputs-completion": &Outputs{[]inference.Output{{
		Request: "request", More: &inference.ToolCall{Arguments: "more", Open: true}, Echo: []inference.Logprob{{Bytes: []byte("a"), Logprob: -1}},
		Finish: &inference.Finish{Reason: inference.Stopped, Tokens: []int32{1}, Pieces: []string{"a"}},
	}}},
	"outputs-scores": &Outputs{[]inference.Output{{Request: "request", Finish: &inference.Finish{Reason: inference.Stopped, Scores: []float64{0.25}}}}},
	"dispatch-transcription": &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Task: inference.Transcribe, Transcription: &inference.Transcription{
		Audio: []byte{1}, Language: "de", Translate: true, Prompt: "prompt", Temperature: 0.5, Words: true,
	}}}},
	"outputs-transcript": &Outputs{[]inference.Output{{Request: "request", Transcript: &inference.Transcript{Language: "german", DurationMs: 9, Segments: []inference.Segment{{
		StartMs: 1, EndMs: 2, Text: "text", Tokens: []int32{3}, Words: []inference.Word{{StartMs: 1, EndMs: 2, Text: "text"}},
		Seek: 4, Temperature: 0.5, AvgLogprob: -0.5, CompressionRatio: 1.5, NoSpeechProb: 0.25,
	}}}}}},

	"dispatch-choice":   &Dispatch{Job: inference.Job{Attempt: 4, Prompt: inference.Prompt{Seed: 1}}, SamePromptAs: 3},
	"status-api":        &Status{cluster.NodeStatus{Profile: cluster.Profile{API: "http://:52415"}}},
	"responses-deleted": &ResponsesDeleted{IDs: []cluster.ResponseID{{Request: "request", Key: "hash"}}, Count: 2, Acknowledged: 1},

	"outputs-cached": &Outputs{[]inference.Output{{Request: "request", Finish: &inference.Finish{Reason: inference.Length, CachedTokens: 1, DraftedTokens: 3, AcceptedTokens: 2}}}},
	"reading-cached": &Status{cluster.NodeStatus{Runners: []cluster.RunnerReport{{Assignment: cluster.Assignment{Shards: []cluster.Shard{{Member: cluster.Member{Node: "a", Boot: 1}, EndLayer: 1, CacheBytes: 5}}}, Prefixes: []uint32{1, 1 << 31}}}}},
	"submit-gguf":    &Submit{Command: cluster.Command{Place: &cluster.Place{Card: cluster.Card{Model: "m:3b", Format: cluster.GGUF, Sampling: &inference.Sampling{TopK: new(20)}}}}},
	"submit-twin":    &Submit{Command: cluster.Command{AddCard: &cluster.AddCard{Entry: cluster.CatalogEntry{Card: cluster.Card{Model: "m"}, GGUF: "org/m-GGUF"}}}},
	"submit-kv-bits": &Submit{Command: cluster.Command{Place: &cluster.Place{Card: cluster.Card{Model: "m", KVWidth: 40, PlainKVWidth: 8, PlainKVLayers: []int{0, 2}}, Options: cluster.Options{KVBits: 4}}}},
	"submit-tensor":  &Submit{Command: cluster.Command{Place: &cluster.Place{Card: divisible, Options: cluster.Options{Tensor: true, RDMA: true, Draft: &card}}}},
	"reading-rdma": &Status{cluster.NodeStatus{
		Profile: cluster.Profile{RDMA: []cluster.RDMAPort{{Device: "rdma_en3", Domain: "near", Peer: "far", Speed: "80 Gb/s"}}},
		Runners: []cluster.RunnerReport{{Assignment: cluster.Assignment{Tensor: true, Shards: []cluster.Shard{{Devices: []string{"", "rdma_en3"}, Coordinator: "10.0.0.1"}}}}},
	}},
	"join-on-demand": &Join{
		Status:   cluster.NodeStatus{LoadRequests: []cluster.LoadRequest{{Model: "org/model", KeepAlive: -1, NeedsInstance: true}}},
		OnDemand: []cluster.Instance{{ID: "instance", OnDemand: &cluster.OnDemand{Spec: cluster.InstanceSpec{Card: card}, KeepAlive: time.Minute, UnloadRequested: true}}},
	},
	"append-on-demand": &Append{session, []cluster.Entry{
		{Index: 1, Unloaded: "instance"}, {Index: 2, Record: &cluster.Record{ID: "chosen", Spec: &cluster.InstanceSpec{Card: card, Runners: []string{"runner"}}}},
	}},
	"snapshot-links":      &Snapshot{cluster.State{InstanceLinks: []cluster.InstanceLink{link}}},
	"join-links":          &Join{Status: cluster.NodeStatus{Profile: cluster.Profile{Features: []cluster.Feature{cluster.DisaggregationFeature}}}, InstanceLinks: []cluster.InstanceLink{link}},
	"append-links":        &Append{session, []cluster.Entry{{Index: 1, InstanceLink: &link}}},
	"submit-link":         &Submit{Command: cluster.Command{Link: &link}},
	"dispatch-read-ahead": &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Task: inference.PrefillOnly, KVTransfer: &inference.KVTransfer{Request: "request", Attempt: 1, Generation: "g", From: 2, Ranks: []inference.Recipient{{Node: "a", Slots: []int{3}}}}}}},
	"outputs-delegated":   &Outputs{[]inference.Output{{Request: "request", Finish: &inference.Finish{Reason: inference.Length, RemotePrefillTokens: 1}}}},
	"dispatch-images":     &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Messages: []inference.ChatMessage{{Images: []inference.Image{{At: 1, Data: []byte{2}}}}}}}},
	"order-sees":          &NodeCommand{cluster.NodeCommand{Card: cluster.Card{Kind: cluster.MultimodalModel}}},
	"order-adapter":       &NodeCommand{cluster.NodeCommand{Card: cluster.Card{Model: "org/adapter", Kind: cluster.LoRAAdapter, Base: "org/base"}}},
	"order-tower":         &NodeCommand{cluster.NodeCommand{Card: cluster.Card{TowerRepo: "org/tower", Tower: &cluster.Card{Model: "org/tower", Kind: cluster.VisionTower}}}},
	"order":               &NodeCommand{cluster.NodeCommand{ID: "command", Action: cluster.DeleteFiles, Card: card}},
	"reading-downloads": &Status{cluster.NodeStatus{
		Inventory:        cluster.Inventory{Partial: []cluster.PartialModel{{Card: card, Dir: "/models", Bytes: 1, Total: 2, Held: []string{"config.json"}, Files: 3}}, Offline: true, NoDownloads: true},
		Downloads:        []cluster.Download{{Model: "org/model", Revision: "commit", Each: []cluster.FileProgress{{Path: "config.json", Size: 4, Done: 3, Resumed: 2, BytesPerSecond: 1, Stage: cluster.FileDownloading}}, PeersOnly: true}},
		Pulls:            []cluster.Pull{{ID: "pull", Node: "b", Card: card}},
		DownloadFailures: []cluster.DownloadFailure{{Model: "org/model", Err: "why", Pulls: []cluster.CommandID{"pull"}}},
	}},
	"submit-alias":      &Submit{Command: cluster.Command{Alias: &alias}},
	"join-aliases":      &Join{Aliases: []cluster.Alias{alias}},
	"append-alias":      &Append{session, []cluster.Entry{{Index: 1, Alias: &alias}}},
	"snapshot-aliases":  &Snapshot{State: cluster.State{Aliases: []cluster.Alias{alias}}},
	"dispatch-context":  &Dispatch{Job: inference.Job{Prompt: inference.Prompt{ContextLimit: 8192}}},
	"status-models-dir": &Status{cluster.NodeStatus{Inventory: cluster.Inventory{Dir: "/models"}}},
	"query": &Query{cluster.Query{
		ID: "query", Requests: &cluster.RequestsQuery{Key: "hash", AnyKey: true, Cancel: "request"}, Log: &cluster.LogQuery{After: "cursor", Lines: 2}, Template: "org/model",
	}},
	"query-reply": &QueryReply{"query", cluster.QueryResult{
		Err: "why", Lines: []string{"line"}, Cursor: "cursor", Template: "template",
		Requests: []cluster.RequestSummary{{ID: "request", Model: "org/model", Key: "hash", Age: 1, Sent: true, PromptTokens: 2, Tokens: 3}},
	}},
	"submit-card": &Submit{Command: cluster.Command{AddCard: &cluster.AddCard{Entry: entry, File: &cluster.CardFile{Node: "a", Digest: "digest"}}, RemoveCard: "org/model"}},
	"join-cards": &Join{
		Status: cluster.NodeStatus{Profile: cluster.Profile{
			Interfaces: []cluster.Interface{{Name: "eth0", IP: "10.0.0.1", Kind: cluster.Ethernet, Megabits: 1000}}, RDMAEnabled: true,
			Thunderbolt: []cluster.RDMAPort{{Device: "rdma_en2"}}, Bridge: &cluster.Bridge{Service: "service", Enabled: true}, Device: "Metal",
		}},
		CustomCards: []cluster.CustomCard{{Model: "org/model", Version: cluster.Version{Counter: 1, Master: "a"}, By: "command", Entry: &entry, Files: []cluster.CardFile{{Node: "a", Digest: "digest"}}}},
	},
	"dispatch-drawing": &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Task: inference.GenerateImages, ImageRequest: &inference.ImageRequest{Prompt: "a cat", Width: 64, Height: 96, Count: 2, Quality: "low", Format: "webp", Compression: 80, Partials: 1, Negative: "a dog", Steps: 4, SyncSteps: 3, Guidance: 2.5, Original: []byte{1}}}}},
	"outputs-picture":  &Outputs{[]inference.Output{{Request: "request", Tokens: []int32{1}, Image: &inference.GeneratedImage{Index: 1, Partial: 2, Partials: 3, Width: 64, Height: 96, Data: []byte{4}, Steps: 5, TookUs: 6, TextTokens: 7, ImageTokens: 8}}}},
	"dispatch-caller":  &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Caller: "caller", Group: "group"}}},
	"dispatch-traced":  &Dispatch{Job: inference.Job{Prompt: inference.Prompt{Trace: true}}},
	"outputs-traced":   &Outputs{[]inference.Output{{Request: "request", Trace: &inference.Trace{SentUs: 9, Spans: []inference.Span{{Name: "layers", Category: "decode/compute", Rank: 1, StartUs: 2, DurationUs: 3}}}}}},
	"reading-load":     &Status{cluster.NodeStatus{Runners: []cluster.RunnerReport{{Assignment: cluster.Assignment{Shards: []cluster.Shard{{}}}, Load: cluster.Workload{Running: 1, Waiting: 2, CacheUse: 3, Generated: 4}}}}},
	"reading-open":     &Status{cluster.NodeStatus{Runners: []cluster.RunnerReport{{Assignment: cluster.Assignment{Shards: []cluster.Shard{{}}}, Open: true, Fallbacks: []string{"GatherMM"}}}}},
	"append-busy":      &Append{session, []cluster.Entry{{Index: 1, Instance: &cluster.Instance{Assignment: &cluster.Assignment{Shards: []cluster.Shard{{}}, TokenTime: 8, BusyTokenTime: 3}}}}},
	"heartbeat-access": &Heartbeat{Access: 1 << 63, AccessStored: true},
	"reading-keys":     &Status{cluster.NodeStatus{KeyUse: []cluster.KeyUse{{Hash: "hash", Requests: 2}}}},
	"access": &Access{cluster.Access{
		Nodes: []cluster.NodeRecord{{Node: "a", Version: 2, Name: "name", ClusterKey: "fingerprint", Open: true, Removed: true}}, Pairings: []cluster.Pairing{{Inviter: "a", Joiner: "b", Local: true, Addr: "studio:52414"}},
		Keys: []cluster.APIKey{{Hash: "hash", Name: "phone", Role: cluster.RoleUse, MaxConcurrent: 2, Issuers: []cluster.NodeID{"a"}, Revoked: true}},
	}},
	"snapshot-access": &Snapshot{State: cluster.State{Access: cluster.Access{Nodes: []cluster.NodeRecord{{Node: "a", Removed: true}}}}},
	"reply-layout":    &Reply{"command", cluster.Answer{Runners: []string{"runner"}}},
	"append-reason":   &Append{session, []cluster.Entry{{Index: 1, Instance: &cluster.Instance{Reason: cluster.NoCapacity}}}},
	"dropped-phase":   &Dropped{Failure: &cluster.Failure{Phase: cluster.Connecting}},
	"order-kind":      &NodeCommand{cluster.NodeCommand{Card: cluster.Card{Kind: cluster.ImageEditor, Format: "format"}}},
	"submit-layout":   &Submit{Command: cluster.Command{Place: &cluster.Place{Card: card, Instance: "chosen", Layout: []cluster.Pin{{Node: "a", StartLayer: 10, EndLayer: 30, Runner: "runner"}}}, Unload: "org/model"}},
}

var link = cluster.InstanceLink{ID: "link", Version: cluster.Version{Counter: 1, Master: "a"}, By: "command", Prefill: []cluster.InstanceID{"one"}, Decode: []cluster.InstanceID{"two"}}

var alias = cluster.Alias{Name: "gpt-4o", Version: cluster.Version{Counter: 1, Master: "a"}, By: "command", Spec: &cluster.AliasSpec{
	Model: "org/model", System: "Be brief.", Sampling: inference.Sampling{TopK: new(20)}, MaxTokens: 2, Stop: []string{"stop"}, Context: 3,
}}

var entry = cluster.CatalogEntry{
	Card: card, Brand: "brand", BaseModel: "base", Tasks: []string{"task"}, Capabilities: []string{"text"}, ReasoningDialect: "none", Sampling: inference.Sampling{TopK: new(20)}, Thinking: &inference.Sampling{TopP: new(0.5)}, NonThinking: &inference.Sampling{},
	Vision: &cluster.Vision{ImageTokenID: 1, ModelType: "type", WeightsRepo: "org/weights", ImageToken: "<image>", ProcessorRepo: "org/processor"}, Components: []cluster.Component{{Name: "vae", Path: "vae/", Bytes: 1, Layers: 2, CanShard: true, Index: "index"}},
}

// hasRetiredField is the fixture with a field that is no longer written. It must still decode.
const hasRetiredField = "snapshot-links"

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

		if !bytes.Equal(encoded, fixture) && name != hasRetiredField {
			t.Errorf("%s now encodes as %x", name, encoded)
		}
		if boot, decoded, err := Decode(fixture); err != nil || boot != 42 || !reflect.DeepEqual(decoded, sample) {
			t.Errorf("%s now decodes as %+v from boot %d: %v", name, decoded, boot, err)
		}
	}
}

func TestFieldsFromALaterReleaseAreSkipped(t *testing.T) {
	later := codec.Marshal(map[int]any{
		1:  4,
		2:  []any{map[int]any{1: 3, 2: 2, 50: "new"}},
		99: map[string]any{"nested": []float64{1.5}},
	})
	_, decoded, err := Decode(slices.Concat(Encode(1, &Leases{})[:headerBytes], later))
	if err != nil || !reflect.DeepEqual(decoded, samples["claims"]) {
		t.Fatalf("got %+v, %v", decoded, err)
	}
}

func TestUnreadableMessagesAreErrors(t *testing.T) {
	whole := Encode(1, &Status{status})
	uncuttable := card
	uncuttable.Cuts = []int{30}
	for want, data := range map[string][]byte{
		"cannot be 0 bytes":    nil,
		"unknown kind":         slices.Concat([]byte{200}, whole[1:]),
		"names no boot":        Encode(0, &Status{status}),
		"EOF":                  whole[:len(whole)-1],
		"nested":               slices.Concat(whole[:headerBytes], bytes.Repeat([]byte{0x81}, 1000), []byte{0}),
		"outside its log":      Encode(1, &Response{Terms: []Term{{}}, Head: 1, From: -1}),
		"out of order":         Encode(1, &Response{Terms: []Term{{Start: 1}}, Head: 1}),
		"has no shards":        Encode(1, &Append{Entries: []cluster.Entry{{Instance: &cluster.Instance{Assignment: &cluster.Assignment{}}}}}),
		"phase and failure":    Encode(1, &Status{cluster.NodeStatus{Runners: []cluster.RunnerReport{{Assignment: assignment, Phase: cluster.Failed}}}}),
		"cannot have 0 layers": Encode(1, &Join{Records: []cluster.Record{{Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "m"}}}}}),
		"in groups of 0":       Encode(1, &Join{Records: []cluster.Record{{Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "m", Bytes: 1, Layers: 1, Dimensions: []cluster.Dimension{{Size: 8}}}}}}}),
		"names no model":       Encode(1, &Join{Records: []cluster.Record{{Spec: &cluster.InstanceSpec{Card: card, Options: cluster.Options{Draft: &cluster.Card{}}}}}}),
		"cannot have 0 bytes":  Encode(1, &Join{OnDemand: []cluster.Instance{{OnDemand: &cluster.OnDemand{Spec: cluster.InstanceSpec{Card: cluster.Card{Model: "m", Layers: 1}}}}}}),
		"cut at layer 30":      Encode(1, &Snapshot{State: cluster.State{Records: []cluster.Record{{Spec: &cluster.InstanceSpec{Card: uncuttable}}}}}),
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
	message := &Outputs{[]inference.Output{{Request: "d1eb0e28-78cd-46b6-ba39-41796a0ef46c", Attempt: 3, Position: 100, Tokens: []int32{5}, Text: " sky"}}}
	for b.Loop() {
		if _, _, err := Decode(Encode(1, message)); err != nil {
			b.Fatal(err)
		}
	}
}
