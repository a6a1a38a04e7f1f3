package doctor

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"exo/cmd/internal/settings"
	"exo/http/overview"
)

// maxLogBytes is how much of each log's end a report takes.
const maxLogBytes = 2 << 20

// credentials are the keys of exo and of the hub, a URL's user, and its query, which may hold a signature.
var credentials = regexp.MustCompile(`(exo-(?:cluster|api|key)-|\bhf_)[A-Za-z0-9_-]{20,}|(://)[^/\s"]+(@)|(://[^\s"?]+\?)[^\s"\\]+`)

// exo logs no prompt, but a library's error may quote one. So of what a runner prints, only its tracebacks'
// frames and its exceptions' types stay. Each pattern ends with the line, or with the quoted string that it is in.
var (
	runnerOutput     = regexp.MustCompile(`runner: (?:[^"\\\n]|\\.)*`)
	harmlessOutput   = regexp.MustCompile(`^runner: (Traceback|  File \\"|CPU kernels: |[\w.]+(Error|Exception)\b)`)
	exceptionMessage = regexp.MustCompile(`(\wError: |\wException: |its last output: )(?:[^"\\\n]|\\.)*`)
)

// A Report is what a bug report needs.
type Report struct {
	Version  string
	Settings settings.Settings
	Findings []Finding
	// Cluster is nil if no node answers.
	Cluster *overview.Cluster
	// Secrets are removed wherever they appear, since a user's own may have any form.
	Secrets []string
}

// Zip writes the report, with the logs of the last two runs and of crashes.
func (r Report) Zip(to io.Writer) error {
	files := map[string][]byte{"version.txt": []byte(r.Version + "\n")}
	r.Secrets, r.Settings.HubToken = append(r.Secrets, r.Settings.HubToken), ""
	if r.Cluster != nil {
		for i := range r.Cluster.Incidents {
			r.Cluster.Incidents[i].Evidence = nil // It is a runner's output.
		}
	}
	for name, value := range map[string]any{"settings.json": r.Settings, "doctor.json": r.Findings, "cluster.json": r.Cluster} {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		files[name] = text.Bytes()
	}
	log := r.Settings.LogFile
	crashes, _ := fs.Glob(os.DirFS(filepath.Dir(log)), "crash*.log") // The pattern is well formed.
	for _, name := range append(crashes, filepath.Base(log), filepath.Base(log)+".1") {
		text, err := lastLines(filepath.Join(filepath.Dir(log), name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			text = []byte(err.Error())
		}
		if len(text) > 0 {
			files[name] = text
		}
	}

	archive := zip.NewWriter(to)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := archive.Create(name)
		if err == nil {
			_, err = io.WriteString(file, r.redact(string(files[name])))
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func (r Report) redact(text string) string {
	for _, secret := range r.Secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "REDACTED")
		}
	}
	if home, err := os.UserHomeDir(); err == nil && home != "/" {
		text = strings.ReplaceAll(text, home+"/", "~/")
	}
	text = runnerOutput.ReplaceAllStringFunc(text, func(line string) string {
		if harmlessOutput.MatchString(line) {
			return line
		}
		return "runner: REDACTED"
	})
	text = exceptionMessage.ReplaceAllString(text, "${1}REDACTED")
	return credentials.ReplaceAllString(text, "${1}${2}${4}REDACTED${3}")
}

// lastLines begins at a whole line, since half a secret would not be recognized.
func lastLines(path string) ([]byte, error) {
	text, err := os.ReadFile(path) // Logs are rotated at a modest size.
	if len(text) > maxLogBytes {
		_, text, _ = bytes.Cut(text[len(text)-maxLogBytes:], []byte("\n"))
	}
	return text, err
}
