package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize = 10 << 20
	fixPath     = "Check the path and its permissions. A relative path starts at the configuration file's folder."
)

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)

// readFile reads a file of bounded size. A byte order mark names its encoding, and without one the bytes
// stay as they are. The error does not repeat the path, which may be a secret that was put in the wrong place.
func readFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(data) > maxFileSize {
		return "", errTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// readNamed reads a file that a setting names, and charges the budget for it.
func (e *evaluator) readNamed(path string) (string, error) {
	const openSteps = 100
	path = e.resolve(path)
	if !e.budget.spend(openSteps) {
		return "", overBudget
	}
	text, err := readFile(path)
	size := len(text)
	if errors.Is(err, errTooLarge) {
		size = maxFileSize
	}
	if !e.budget.spend(size / bytesPerStep) {
		return "", overBudget
	}
	return text, err
}

// resolve makes a path relative to the configuration file's folder.
func (s *source) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.name), path)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
