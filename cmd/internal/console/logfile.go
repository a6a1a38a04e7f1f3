package console

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// record appends to the log file. There is nowhere to report an error.
func (c *Console) record(text []byte) {
	if c.logBytes += len(text); c.logBytes > maxLogBytes {
		_ = c.rotate()
	}
	_, _ = c.logFile.Write(text)
}

func (c *Console) rotate() error {
	if err := os.MkdirAll(filepath.Dir(c.logPath), 0o700); err != nil {
		return err
	}
	for age := keptLogs; age > 0; age-- {
		if err := os.Rename(c.aged(age-1), c.aged(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	file, err := os.OpenFile(c.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_ = c.logFile.Close()
	c.logFile, c.logBytes = file, 0
	return nil
}

func (c *Console) aged(age int) string {
	if age == 0 {
		return c.logPath
	}
	return fmt.Sprintf("%s.%d", c.logPath, age)
}
