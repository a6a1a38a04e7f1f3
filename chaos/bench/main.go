// Bench measures a built exo, and prints the figures beside their targets.
//
//	go run ./chaos/bench [-llama DIR] [-models ID,ID] [-rows decode,prefill] [-runs 5] [-plot FILE]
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

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// A row sets up what its runs share, and then repeats a measurement.
type row struct {
	name    string
	measure func(*bench)
}

// modelRows are measured for each model.
var modelRows = []row{
	{"decode", measureDecode},
	{"prefill", measurePrefill},
	{"batch", measureBatch},
	{"decode-long", measureLongDecode},
	{"host", measureHost},
	{"perplexity", measurePerplexity},
	{"greedy", measureGreedy},
}

// nodeRows do not depend on the models.
var nodeRows = []row{
	{"start", eachRun(measureStart)},
	{"join", eachRun(measureJoin)},
	{"invite", eachRun(measureInvite)},
	{"idle", eachRun(measureIdle)},
	{"app", eachRun(measureIdleApp)},
	{"overhead", measureOverhead},
	{"infill", measureInfill},
	{"disk-cache", measureDiskCache},
	{"speech", measureSpeech},
}

// firstModelRows are measured for the first model only.
var firstModelRows = []row{
	{"long", measureLongChat},
	{"pipeline", measurePipeline},
	{"pipeline-prefill", measurePipelinePrefill},
	{"pipeline-batch", measurePipelineBatch},
	{"pipeline-memory", measurePipelineMemory},
	{"tensor", measureTensor},
	{"tensor-open", measureTensorOpen},
	{"sampling", measureSampling},
	{"intake", measureIntake},
	{"fairness", measureFairness},
	{"link", measureLink},
	{"recovery", measureRecovery},
	{"predict", measurePrediction},
	{"speculation", measureSpeculation},
	{"stock", measureStock},
}

// mlxRows are left out for a GGUF model.
var mlxRows = []string{"host", "perplexity", "long", "tensor", "tensor-open", "sampling", "predict", "speculation", "stock"}

func eachRun(measure func(*bench)) func(*bench) {
	return func(b *bench) { b.repeat(func() { measure(b) }) }
}

func main() {
	log.SetFlags(0)
	if calledAsStandIn() {
		log.Fatal(standIn())
	}

	var all []string
	for _, r := range slices.Concat(modelRows, firstModelRows, nodeRows) {
		all = append(all, r.name)
	}
	p := pass{lengths: fullLengths}
	models := flag.String("models", defaultModels, "the Hugging Face `ids` of the models to measure, each with a tag such as :Q4_K_M for GGUF; splits and features use the first")
	names := flag.String("rows", strings.Join(all, ","), "the rows to measure")
	flag.IntVar(&p.runs, "runs", 5, "how often to measure each row")
	binary := flag.String("exo", "", "the `binary` to measure (default: one built from this source tree)")
	flag.Func("llama", "compare with the llama.cpp in this `folder`, built in its build/", p.llama.locate)
	flag.StringVar(&p.samplesFile, "samples", "", "keep every sample in this `file`, and show those of other rows that it holds")
	plot := flag.String("plot", "", "draw the ratios in this SVG `file`")
	flag.BoolVar(&p.probe, "probe", false, "search for llama.cpp's best settings again")
	prepare := flag.Bool("prepare", false, "only make the models' files")
	short := flag.Bool("short", false, "use short prompts and answers, to try the harness out")
	flag.Parse()

	chosen := strings.Split(*names, ",")
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			usageError("there is no row %q", name)
		}
	}
	for id := range strings.SplitSeq(*models, ",") {
		if !strings.Contains(id, "/") {
			usageError("%q is not a model's id, such as %s", id, rig.Model)
		}
		p.models = append(p.models, model(id))
	}
	if p.runs < 1 || flag.NArg() > 0 {
		usageError("bench takes no arguments, and at least one run")
	}
	if *binary != "" {
		rig.UseBinary(*binary)
	}
	if *prepare {
		if !p.prepare() {
			log.Fatal("could not prepare the models")
		}
		return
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

func (p *pass) prepare() bool {
	defer rig.RemoveBinary()
	return attempt(func(s *scope) {
		for _, m := range p.models {
			fmt.Println((&bench{s, p, m}).prepareModel())
			if p.llama != "" {
				fmt.Println((&bench{s, p, m}).gguf())
			}
		}
	})
}

// measure finishes one model before it loads the next.
func (p *pass) measure(chosen []string) error {
	defer rig.RemoveBinary()
	var failures []error
	measure := func(rows []row, m model) {
		defer p.resident.release()
		for _, r := range rows {
			if slices.Contains(chosen, r.name) && (!m.isGGUF() || !slices.Contains(mlxRows, r.name)) {
				failures = append(failures, p.measureRow(r, m))
			}
		}
	}
	for _, m := range p.models {
		measure(modelRows, m)
	}
	measure(firstModelRows, p.models[0])
	measure(nodeRows, "")
	return errors.Join(failures...)
}

func (p *pass) measureRow(r row, m model) error {
	name, began := m.labelled(r.name), time.Now()
	log.Print(name)
	p.latest = figures.Table{}
	if !attempt(func(s *scope) { r.measure(&bench{s, p, m}) }) {
		p.resident.failed = true // So its log is shown.
		p.resident.release()
		return fmt.Errorf("could not measure %s", name)
	}
	log.Printf("%s took %v\n\n", name, time.Since(began).Round(time.Second))
	defer log.Print()
	return p.latest.Print(os.Stderr)
}

func usageError(format string, args ...any) {
	log.Printf(format, args...)
	flag.Usage()
	os.Exit(2)
}
