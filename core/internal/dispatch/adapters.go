package dispatch

import (
	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/mono"
)

// Files are the models on this node's disks.
type Files interface {
	// Locate returns the folder of a whole model, or an error. Until either, it has the model fetched.
	Locate(cluster.Card) (dir, err string)
}

// locateAdapter returns the folder of a job's adapter, and whether the job may start. Only rank 0 reads an
// adapter, so its node fetches it while other jobs go ahead. If that fails, so does the job.
func (h *Host) locateAdapter(now mono.Time, j *job) (dir string, ready bool) {
	adapter := j.Job.Prompt.Adapter
	if adapter == nil {
		return "", true
	}
	dir, err := h.files.Locate(cluster.AdapterCard(*adapter))
	if err != "" {
		j.state = started
		h.Relay(now, j.Generation, []inference.Output{{
			Request: j.Job.Request, Attempt: j.Job.Attempt, Position: len(j.Job.Replay),
			Finish: &inference.Finish{Reason: inference.Errored, Error: "cannot fetch the adapter: " + err},
		}})
	}
	return dir, dir != ""
}
