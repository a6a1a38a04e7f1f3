// Package sim tests unchanged [exo/core.Node]s in a simulated world: named scenarios, and a random
// search for new ones. The world itself is in internal/world.
//
//	go test ./sim                             every scenario, and a short search
//	go test ./sim -run RingAbort -v -timeline one story, told in full
package sim
