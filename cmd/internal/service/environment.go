package service

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// secrets stay out of a service's file, which others can read. Proxies' URLs can hold passwords.
	secrets = []string{"EXO_CLUSTER_KEY", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"}
	// These are for the command line, not for a node.
	clientOnly = []string{"EXO_URL", "EXO_API_KEY", "EXO_DETACHED"}
	settings   = []string{
		"PATH", "CXX", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "OVERRIDE_MEMORY_MB", "HF_ENDPOINT", "OLLAMA_MODELS",
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME",
	}
	// These may refer to other variables, which a service would not have.
	hubPaths = []string{"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN_PATH"}
)

// Environment returns the variables that a service needs to behave like "exo run" here, and the names of
// the secret ones that it withholds.
func Environment() (kept, withheld []string) {
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		switch name, value, _ := strings.Cut(variable, "="); {
		case value == "" || slices.Contains(clientOnly, name):
		case slices.Contains(secrets, name) || ((name == "HF_ENDPOINT" || name == "EXO_UV_URL") && strings.Contains(value, "@")):
			withheld = append(withheld, name)
		case slices.Contains(hubPaths, name):
			kept = append(kept, name+"="+absolutePaths(os.ExpandEnv(value)))
		case strings.HasPrefix(name, "EXO_") || slices.Contains(settings, name):
			if strings.Contains(name, "_DIR") || name == "OLLAMA_MODELS" {
				value = absolutePaths(value)
			}
			kept = append(kept, name+"="+value)
		}
	}
	return kept, withheld
}

// absolutePaths resolves a list of paths, since a service has another working directory.
func absolutePaths(list string) string {
	paths := filepath.SplitList(list)
	for i, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil && path != "" && !strings.HasPrefix(path, "~") {
			paths[i] = absolute
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}
