package api

import "net/http"

// State is the part of GET /state that the tests read.
type State struct {
	Master string
	// Instances is keyed by instance id.
	Instances map[string]Instance `json:"instanceStatus"`
	// Measurements is keyed by node id, as are its Paths.
	Measurements map[string]struct {
		MemoryBytesPerSecond int64
		Paths                map[string]struct{ IPAddress string }
	} `json:"nodeMeasurements"`
}

// An Instance is a model as it is placed.
type Instance struct {
	State      string
	Generation string
	Ranks      []Rank
	// PredictedTokensPerSecond is zero if no node had been measured.
	PredictedTokensPerSecond float64
}

// A Rank is one shard of an instance.
type Rank struct {
	NodeID   string
	Progress uint64
}

// NodeID asks the node who it is.
func (c Client) NodeID() (string, error) { return call[string](c, http.MethodGet, "/node_id", nil) }

// State returns the node's view of its cluster.
func (c Client) State() (State, error) { return call[State](c, http.MethodGet, "/state", nil) }

// Models lists the models that are on a member's disk.
func (c Client) Models() (ids []string, err error) {
	list, err := call[struct{ Data []struct{ ID string } }](c, http.MethodGet, "/v1/models", nil)
	for _, model := range list.Data {
		ids = append(ids, model.ID)
	}
	return ids, err
}

// A Placement is a request for an instance. Sharding is "Pipeline", the default, or "Tensor".
type Placement struct {
	Model    string `json:"model_id"`
	MinNodes int    `json:"min_nodes"`
	Sharding string `json:"sharding,omitempty"`
}

// Place asks for a new instance, and returns its id.
func (c Client) Place(placement Placement) (string, error) {
	type placed struct {
		ID string `json:"instance_id"`
	}
	reply, err := call[placed](c, http.MethodPost, "/place_instance", encode(placement))
	return reply.ID, err
}

// Delete removes an instance.
func (c Client) Delete(id string) error {
	_, err := c.Send(http.MethodDelete, "/instance/"+id, nil)
	return err
}
