package chat

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
	"exo/http/overview"
)

const (
	// maxImageBytes allows for base64, which adds a third, in a request of at most 16 MiB.
	maxImageBytes = 11 << 20
	// maxPathBytes bounds the search for where a path begins.
	maxPathBytes = 1024
)

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/webp", "image/gif"}
	// imageExtension also matches unsupported formats, so that they get an error and are not ignored.
	imageExtension = regexp.MustCompile(`(?i)\.(?:png|jpe?g|webp|gif|heic|avif|bmp|tiff?)\b`)
	// A terminal escapes the name of a file that is dropped on it.
	shellEscape = regexp.MustCompile(`\\(.)`)
)

// An Image goes with a message.
type Image struct {
	// Label tells the user what was attached.
	Label, URL string
}

// IsImage checks the content, not the file name.
func IsImage(data []byte) bool { return slices.Contains(imageTypes, http.DetectContentType(data)) }

// NewImage encodes a file's content as a data URL.
func NewImage(name string, data []byte) (Image, error) {
	switch {
	case !IsImage(data):
		return Image{}, fmt.Errorf("%s is not a PNG, JPEG, WebP or GIF image: convert it to one", name)
	case len(data) > maxImageBytes:
		return Image{}, fmt.Errorf("%s has more than %s, which no request can hold: scale it down", name, overview.Size(maxImageBytes))
	}
	return Image{
		Label: fmt.Sprintf("%s (%s)", name, overview.Size(int64(len(data)))),
		URL:   "data:" + http.DetectContentType(data) + ";base64," + base64.StdEncoding.EncodeToString(data),
	}, nil
}

// OpenImage reads a file. A web address is left for the node to fetch.
func OpenImage(name string) (Image, error) {
	if strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://") {
		return Image{Label: name, URL: name}, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return Image{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxImageBytes+1))
	if err != nil {
		return Image{}, err
	}
	return NewImage(name, data)
}

// ImagesIn returns the image files whose paths are in a message, if the model is multimodal. It reports
// those that it skips, since a model will readily describe an image that it never got.
func (c *Chat) ImagesIn(ctx context.Context, words string) (images []Image, _ error) {
	paths, absent := imagePaths(words)
	if len(paths)+len(absent) == 0 {
		return nil, nil
	}
	models, err := c.Node.Models(ctx, false)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(models, func(m client.Model) bool {
		return m.ID == c.Request.Model && slices.Contains(m.Capabilities, "vision")
	}) {
		for _, path := range paths {
			c.notify("%s is not attached: %s reads only text.", path, c.Request.Model)
		}
		return nil, nil
	}
	for _, name := range absent {
		c.notify("%s is not attached: there is no such file.", name)
	}
	for _, path := range paths {
		image, err := OpenImage(path)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func (c *Chat) notify(format string, args ...any) {
	c.Err.Line("%v", screen.Dim.Of(fmt.Sprintf(format, args...)))
}

// imagePaths finds the image file names in a text, and separates those that exist from those that do not.
func imagePaths(text string) (paths, absent []string) {
	for _, ending := range imageExtension.FindAllStringIndex(text, -1) {
		path, exists := pathBefore(text[:ending[1]])
		if exists && !slices.Contains(paths, path) {
			paths = append(paths, path)
		} else if !exists && len(path) > ending[1]-ending[0] { // A bare extension is not a file name.
			absent = append(absent, path)
		}
	}
	return paths, absent
}

// pathBefore returns the longest suffix of text that names a file, since names may contain spaces. Failing
// that, it returns the last word.
func pathBefore(text string) (path string, exists bool) {
	for start := max(len(text)-maxPathBytes, 0); start < len(text); start++ {
		if start > 0 && !strings.ContainsRune(" \t\n\"'`(<[=,", rune(text[start-1])) {
			continue
		}
		path = text[start:]
		for _, candidate := range []string{path, unescaped(path)} {
			if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
				return candidate, true
			}
		}
	}
	return path, false
}

// unescaped resolves a file URL, backslash escapes and a leading ~.
func unescaped(path string) string {
	if address, err := url.Parse(path); err == nil && address.Scheme == "file" {
		return address.Path
	}
	path = shellEscape.ReplaceAllString(path, "$1")
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[1:])
	}
	return path
}
