package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"weir/config"
	"weir/internal/archive"
	"weir/internal/display"
)

// checkJournal only warns: weir runs without its journal, and may run as another user.
func (f *findings) checkJournal(sweeper *config.Sweeper) {
	if sweeper == nil || sweeper.Journal == "" {
		return
	}
	if err := canAppend(sweeper.Journal); err != nil {
		f.warn("the journal cannot be written", display.Printable(err.Error()))
	}
}

func checkArchive(ctx context.Context, c *config.Archive) error {
	if c == nil {
		return nil
	}
	a, err := archive.Open(c)
	if err == nil {
		err = a.Try(ctx)
	}
	if err == nil {
		fmt.Printf("The archive in %s can be written\n", display.Printable(a.Store.String()))
	}
	return err
}

// canAppend neither creates nor opens the file, which may be a pipe.
func canAppend(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		path = filepath.Dir(path)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory", path)
	}
	if err := unix.Access(path, unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
