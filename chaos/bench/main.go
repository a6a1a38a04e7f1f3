// Bench measures a built exo, and prints the figures beside their targets.
//
//	go run ./chaos/bench [-rows start,join,idle,decode] [-runs 5] [-exo PATH]
//
// Building the engine and fetching models come first, and are not measured. A missed target shows
// in the table; only a measurement that could not be made is a failure.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// A row makes one run of a measurement, and adds its samples to the table.
type row struct {
	name string
	run  func(rig.T, *figures.Table)
}

var rows = []row{
	{"start", measureStart},
	{"join", measureJoin},
	{"idle", measureIdle},
	{"decode", measureDecode},
}

func main() {
	log.SetFlags(0)
	var all []string
	for _, r := range rows {
		all = append(all, r.name)
	}
	names := flag.String("rows", strings.Join(all, ","), "the rows to measure")
	runs := flag.Int("runs", 5, "how often to measure each row")
	binary := flag.String("exo", "", "the `binary` to measure (default: one built from this source tree)")
	flag.Parse()

	var chosen []row
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(all, name)
		if i < 0 {
			usageError("there is no row %q", name)
		}
		chosen = append(chosen, rows[i])
	}
	if *runs < 1 || flag.NArg() > 0 {
		usageError("bench takes no arguments, and at least one run")
	}
	if *binary != "" {
		rig.UseBinary(*binary)
	}
	if err := measure(chosen, *runs); err != nil {
		log.Fatal(err)
	}
}

func measure(rows []row, runs int) error {
	defer rig.RemoveBinary()
	var table figures.Table
	var failures []error
	for _, r := range rows {
		for run := 1; run <= runs; run++ {
			log.Printf("%s: run %d of %d", r.name, run, runs)
			if !attempt(func(t rig.T) { r.run(t, &table) }) {
				failures = append(failures, fmt.Errorf("could not measure %s", r.name))
				break
			}
		}
	}
	return errors.Join(append(failures, table.Print(os.Stdout))...)
}

func usageError(format string, args ...any) {
	log.Printf(format, args...)
	flag.Usage()
	os.Exit(2)
}
