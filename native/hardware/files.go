package hardware

import (
	"bufio"
	"io/fs"
	"strings"
)

// readText returns a small file's content without its padding, or "" if it cannot be read.
func readText(root fs.FS, path string) string {
	data, _ := fs.ReadFile(root, path)
	return strings.Trim(string(data), " \n\x00")
}

// readField returns the value on the first line of the form key, separator, value; or "".
// It reads no further, since /proc/cpuinfo is slow to produce on a machine with many cores.
func readField(root fs.FS, path, key, separator string) string {
	file, err := root.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), separator); strings.TrimSpace(name) == key {
			return strings.Trim(value, ` "`)
		}
	}
	return ""
}
