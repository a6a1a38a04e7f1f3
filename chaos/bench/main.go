// Bench measures a built exo, and prints the figures beside their targets.
//
//	go run ./chaos/bench [-llama DIR] [-rows decode,prefill] [-runs 5] [-plot FILE]
//
// Building the engine and fetching models are not measured. A missed target shows in the table; only
// a measurement that could not be made is a failure. docs/reference/performance.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"exo/chaos/internal/rig"
)

// A row sets up what its runs share, and then repeats a measurement.
type row struct {
	name    string
	measure func(*bench)
}

var rows = []row{
	{"start", eachRun(measureStart)},
	{"join", eachRun(measureJoin)},
	{"invite", eachRun(measureInvite)},
	{"idle", eachRun(measureIdle)},
	{"decode", measureDecode},
	{"prefill", measurePrefill},
	{"batch", measureBatch},
	{"long", measureLongChat},
	{"pipeline", measurePipeline},
	{"pipeline-prefill", measurePipelinePrefill},
	{"pipeline-batch", measurePipelineBatch},
	{"tensor", measureTensor},
	{"tensor-open", measureTensorOpen},
	{"sampling", measureSampling},
	{"intake", measureIntake},
	{"fairness", measureFairness},
	{"link", measureLink},
	{"predict", measurePrediction},
	{"speculation", measureSpeculation},
	{"perplexity", measurePerplexity},
	{"overhead", measureOverhead},
	{"stock", measureStock},
}

func eachRun(measure func(*bench)) func(*bench) {
	return func(b *bench) { b.repeat(func() { measure(b) }) }
}

func main() {
	log.SetFlags(0)
	if calledAsStandIn() {
		log.Fatal(standIn())
	}

	var all []string
	for _, r := range rows {
		all = append(all, r.name)
	}
	p := pass{model: largeModel, lengths: fullLengths}
	names := flag.String("rows", strings.Join(all, ","), "the rows to measure")
	flag.IntVar(&p.runs, "runs", 5, "how often to measure each row")
	binary := flag.String("exo", "", "the `binary` to measure (default: one built from this source tree)")
	flag.Func("llama", "compare with the llama.cpp in this `folder`, built in its build/", p.llama.locate)
	flag.StringVar(&p.samplesFile, "samples", "", "keep every sample in this `file`, and show those of other rows that it holds")
	plot := flag.String("plot", "", "draw the ratios in this SVG `file`")
	small := flag.Bool("small", false, "use the 135M model, to try the harness out")
	short := flag.Bool("short", false, "use short prompts and answers, to try the harness out")
	flag.Parse()

	var chosen []row
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(all, name)
		if i < 0 {
			usageError("there is no row %q", name)
		}
		chosen = append(chosen, rows[i])
	}
	if p.runs < 1 || flag.NArg() > 0 {
		usageError("bench takes no arguments, and at least one run")
	}
	if *binary != "" {
		rig.UseBinary(*binary)
	}
	if *small {
		p.model = smallModel
	}
	if *short {
		p.lengths = shortLengths
	}
	if err := p.loadSamples(); err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(p.measure(chosen), p.report(*plot)); err != nil {
		log.Fatal(err)
	}
}

func (p *pass) measure(rows []row) error {
	defer rig.RemoveBinary()
	var failures []error
	for _, r := range rows {
		began := time.Now()
		log.Print(r.name)
		if !attempt(func(s *scope) { r.measure(&bench{s, p}) }) {
			failures = append(failures, fmt.Errorf("could not measure %s", r.name))
		}
		log.Printf("%s took %v", r.name, time.Since(began).Round(time.Second))
	}
	return errors.Join(failures...)
}

func usageError(format string, args ...any) {
	log.Printf(format, args...)
	flag.Usage()
	os.Exit(2)
}
