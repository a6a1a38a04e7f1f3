package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The stand-in speaks the runner's protocol, which docs/internals/runner.md describes, and computes nothing.
const (
	standInName = "python"
	standInText = " word"
	// standInStep gives each stream 50 tokens a second.
	standInStep = 20 * time.Millisecond
)

func calledAsStandIn() bool { return filepath.Base(os.Args[0]) == standInName }

type order struct{ Job, Cancel *job }

type job struct {
	Request string
	Attempt uint64
	Prompt  struct {
		MaxTokens int `json:"max_tokens"`
	}
	position int
}

type object = map[string]any

// standIn gives every job a token at each step. It returns when the node has gone.
func standIn() error {
	orderPipe, reports := os.NewFile(3, "orders"), os.NewFile(4, "reports")
	if _, err := readOrder(orderPipe); err != nil { // A spare waits here, for "start".
		return err
	}
	orders, closed := make(chan order), make(chan error)
	go func() {
		for {
			o, err := readOrder(orderPipe)
			if err != nil {
				closed <- err
				return
			}
			orders <- o
		}
	}()

	var jobs []*job
	var progress int
	var err error
	for beats, steps := time.Tick(time.Second), time.Tick(standInStep); err == nil; {
		select {
		case err = <-closed:
		case o := <-orders:
			if o.Job != nil {
				jobs = append(jobs, o.Job)
			} else if o.Cancel != nil {
				jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.Request == o.Cancel.Request })
			}
		case <-beats:
			progress++
			err = writeReport(reports, object{"beat": object{"phase": "idle", "progress": progress}})
		case <-steps:
			if len(jobs) > 0 {
				err = writeReport(reports, step(jobs))
				jobs = slices.DeleteFunc(jobs, (*job).finished)
			}
		}
	}
	return err
}

func (j *job) finished() bool { return j.position == j.Prompt.MaxTokens }

func step(jobs []*job) object {
	var outputs []object
	for _, j := range jobs {
		output := object{"request": j.Request, "attempt": j.Attempt, "position": j.position, "tokens": []int{1}, "text": standInText}
		j.position++
		if j.finished() {
			output["finish"] = object{"reason": "length", "prompt_tokens": 1, "completion_tokens": j.position}
		}
		outputs = append(outputs, output)
	}
	return object{"step": outputs}
}

func readOrder(pipe io.Reader) (o order, err error) {
	var size uint32
	if err := binary.Read(pipe, binary.BigEndian, &size); err != nil {
		return o, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(pipe, body); err != nil {
		return o, err
	}
	err = json.Unmarshal(body, &o)
	return o, err
}

func writeReport(pipe io.Writer, report object) error {
	body, err := json.Marshal(report)
	if err == nil {
		_, err = pipe.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
	return err
}
