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
	clientsOwn = []string{"EXO_URL", "EXO_API_KEY", "EXO_DETACHED"}
	settings   = []string{
		"PATH", "CXX", "CUDA_VISIBLE_DEVICES", "OVERRIDE_MEMORY_MB", "HF_ENDPOINT",
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME",
	}
	// These may have variables in them, which a service would lack.
	hubPaths = []string{"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN_PATH"}
)

// Environment returns the variables that make a service the node that "exo run" would be here, and
// the names of those that it leaves out as secret.
func Environment() (kept, withheld []string) {
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		switch name, value, _ := strings.Cut(variable, "="); {
		case value == "" || slices.Contains(clientsOwn, name):
		case slices.Contains(secrets, name) || (name == "HF_ENDPOINT" && strings.Contains(value, "@")):
			withheld = append(withheld, name)
		case slices.Contains(hubPaths, name):
			kept = append(kept, name+"="+anchored(os.ExpandEnv(value)))
		case strings.HasPrefix(name, "EXO_") || slices.Contains(settings, name):
			if strings.Contains(name, "_DIR") {
				value = anchored(value)
			}
			kept = append(kept, name+"="+value)
		}
	}
	return kept, withheld
}

// anchored makes a list of paths mean the same in a service's working directory.
func anchored(list string) string {
	paths := filepath.SplitList(list)
	for i, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil && path != "" && !strings.HasPrefix(path, "~") {
			paths[i] = absolute
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}
