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
	// maxImageBytes grow by a third in a request, which may have 16 MiB.
	maxImageBytes = 11 << 20
	// maxPathBytes bounds the search for where a path begins.
	maxPathBytes = 1024
)

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/webp", "image/gif"}
	// imageEnding has formats that no model reads too, so that those are refused and not passed over.
	imageEnding = regexp.MustCompile(`(?i)\.(?:png|jpe?g|webp|gif|heic|avif|bmp|tiff?)\b`)
	// A terminal escapes the name of a file that is dropped on it.
	shellEscape = regexp.MustCompile(`\\(.)`)
)

// An Image goes with a message.
type Image struct {
	// Label tells the user what was attached.
	Label, URL string
}

// IsImage goes by the content.
func IsImage(data []byte) bool { return slices.Contains(imageTypes, http.DetectContentType(data)) }

// NewImage makes an image of a file's content.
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

// ImagesNamed returns the image files that a user's own words name, if the model reads images. It
// says what it leaves out, since a model describes a picture that it was never shown just as readily.
func (c *Chat) ImagesNamed(ctx context.Context, words string) (images []Image, _ error) {
	paths, absent := imagePaths(words)
	if len(paths)+len(absent) == 0 {
		return nil, nil
	}
	models, err := c.Node.Models(ctx, false)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(models, func(m client.Model) bool {
		return m.ID == c.Question.Model && slices.Contains(m.Capabilities, "vision")
	}) {
		for _, path := range paths {
			c.remark("%s is not attached: %s reads only text.", path, c.Question.Model)
		}
		return nil, nil
	}
	for _, name := range absent {
		c.remark("%s is not attached: there is no such file.", name)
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

func (c *Chat) remark(format string, args ...any) {
	c.Err.Line("%v", screen.Dim.Of(fmt.Sprintf(format, args...)))
}

// imagePaths finds the names of images in a text: those of files, and the others.
func imagePaths(text string) (paths, absent []string) {
	for _, ending := range imageEnding.FindAllStringIndex(text, -1) {
		path, exists := pathBefore(text[:ending[1]])
		if exists && !slices.Contains(paths, path) {
			paths = append(paths, path)
		} else if !exists && len(path) > ending[1]-ending[0] { // An ending alone names a format.
			absent = append(absent, path)
		}
	}
	return paths, absent
}

// pathBefore returns the longest end of a text that names a file, since a name may have spaces in it,
// or else its last word.
func pathBefore(text string) (path string, exists bool) {
	for start := max(len(text)-maxPathBytes, 0); start < len(text); start++ {
		if start > 0 && !strings.ContainsRune(" \t\n\"'`(<[=,", rune(text[start-1])) {
			continue
		}
		path = text[start:]
		for _, spelling := range []string{path, unescaped(path)} {
			if info, err := os.Stat(spelling); err == nil && info.Mode().IsRegular() {
				return spelling, true
			}
		}
	}
	return path, false
}

// unescaped does to a path what a shell or a file manager would have.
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
