// Package chaos tests exo from the outside, as real processes that run a real model. It imports
// nothing else from the project: all it knows is the binary's flags, log and HTTP API.
//
//	go test ./chaos                                    on loopback, without root
//	go test -tags clients ./chaos                      adds the vendors' SDKs and more models
//	go test -tags root ./chaos                         adds discovery and faults, in network namespaces
//	go test -tags root ./chaos -v -timeout 30m -run Faults -trials 10
//	go test -tags root ./chaos -v -timeout 30m -run Mixed -mixed 20m
//	go run ./chaos/bench
//
// The first run builds the engine and downloads the model. They are kept in EXO_ENGINE_DIR and
// EXO_TEST_MODELS_DIR, which default to exo/engine and exo/test-models in the user's cache directory.
package chaos
