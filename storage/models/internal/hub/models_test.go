package hub

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"exo/storage/models/internal/download"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/modeltest"
)

func TestErrorsNameTheirCause(t *testing.T) {
	for text, hub := range map[string]*modeltest.Hub{
		"was not found":      modeltest.NewHub(t, nil, modeltest.Refusing(404, "RepoNotFound")),
		"set HF_TOKEN":       modeltest.NewHub(t, nil, modeltest.Refusing(401, "")),
		"accept its terms":   modeltest.NewHub(t, nil, modeltest.Refusing(403, "GatedRepo")),
		"no safetensors":     modeltest.NewHub(t, modeltest.Without(modeltest.TinyModel(), modeltest.WeightsFile), nil),
		"no config.json":     modeltest.NewHub(t, modeltest.Without(modeltest.TinyModel(), layout.ConfigFile), nil),
		"not valid JSON":     modeltest.NewHub(t, modeltest.With(modeltest.TinyModel(), layout.ConfigFile, "{"), nil),
		"num_hidden_layers":  modeltest.NewHub(t, modeltest.With(modeltest.TinyModel(), layout.ConfigFile, `{"num_hidden_layers": "2"}`), nil),
		"not a decoder-only": modeltest.NewHub(t, modeltest.With(modeltest.TinyModel(), layout.ConfigFile, `{"architectures": ["BertModel"]}`), nil),
	} {
		_, err := clientOf(hub).Card(t.Context(), modeltest.TinyID)
		modeltest.WantError(t, err, text)
		if !errors.Is(err, layout.ErrUnknownModel) {
			t.Errorf("%v is not the caller's fault", err)
		}
	}
}

func TestABrokenHubIsNotTheCallersFault(t *testing.T) {
	hub := modeltest.NewHub(t, nil, modeltest.Refusing(503, ""))
	_, err := clientOf(hub).Card(t.Context(), modeltest.TinyID)
	modeltest.WantError(t, err, "503")
	if errors.Is(err, layout.ErrUnknownModel) || hub.Count("") != metadataTries {
		t.Errorf("got %v after %d tries", err, hub.Count(""))
	}
}

func TestACardIsNotMadeFromTheWrongRange(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, modeltest.WeightsFile) {
			return false
		}
		w.Header().Set("Content-Range", "bytes 100-199/200")
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(make([]byte, 100))
		return true
	})
	if _, err := clientOf(hub).Card(t.Context(), modeltest.TinyID); !errors.Is(err, download.ErrWrongRange) {
		t.Errorf("got %v", err)
	}
}

func TestTheHubIsNotAskedForAFolder(t *testing.T) {
	hub := modeltest.NewHub(t, modeltest.TinyModel(), nil)
	_, err := clientOf(hub).Card(t.Context(), layout.LocalOwner+"private")
	if modeltest.WantError(t, err, "names a folder"); hub.Count("") > 0 {
		t.Errorf("requests: %v", hub.Requests())
	}
}

func clientOf(mock *modeltest.Hub) *Client {
	client := New(mock.URL, "", slog.New(slog.DiscardHandler))
	client.FirstBackoff = time.Millisecond
	return client
}
