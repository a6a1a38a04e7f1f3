package manage

import (
	"net/http"
	"os"
	"path/filepath"

	"exo/http/internal/jsonio"
)

func (api API) nodeID(*http.Request) (any, error) { return api.Node.View().Self, nil }

// alive is the liveness probe. It blocks if the event loop is stuck.
func (api API) alive(*http.Request) (any, error) {
	api.Node.View()
	return object{"status": "ok"}, nil
}

func (api API) ready(*http.Request) (any, error) {
	if self := api.Node.View().Nodes[0]; self.Master == "" || self.Leaving {
		return nil, &jsonio.Problem{Status: http.StatusServiceUnavailable, Message: "this node is not ready"}
	}
	return object{"status": "ok"}, nil
}

func (api API) onboarding(*http.Request) (any, error) {
	_, err := os.Stat(api.OnboardingFile)
	return object{"completed": err == nil}, nil
}

func (api API) completeOnboarding(*http.Request) (any, error) {
	if err := os.MkdirAll(filepath.Dir(api.OnboardingFile), 0o700); err != nil {
		return nil, err
	}
	return object{"completed": true}, os.WriteFile(api.OnboardingFile, []byte("true"), 0o600)
}

func (api API) featureFlags(*http.Request) (any, error) {
	return object{"disaggregation": api.Disaggregation, "tracing": api.Tracing}, nil
}
