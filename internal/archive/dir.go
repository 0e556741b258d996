package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// unfinishedPrefix starts the name of a file that is being written.
const unfinishedPrefix = ".weir-unfinished-"

// A Dir is a [Store] in a directory, which the first write creates. What it creates is private to the user.
// The file system takes no context, so a call may outlast its own.
type Dir string

func (d Dir) String() string { return string(d) }

func (d Dir) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// Put implements [Store].
func (d Dir) Put(_ context.Context, name string, content []byte) error {
	target, top := d.path(name), nearestExisting(d.path(""))
	if err := os.MkdirAll(d.path(root), 0o700); err != nil {
		return err
	}
	written, err := writeUnfinished(d.path(root), content)
	if err != nil {
		return err
	}
	for range 2 { // DeleteOlder may take the folder while it is empty
		err = cmp.Or(os.MkdirAll(filepath.Dir(target), 0o700), os.Rename(written, target))
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return errors.Join(err, os.Remove(written))
	}
	// Also the folders that were there: whoever made them may not have synced them yet.
	for folder := target; folder != top; {
		folder = filepath.Dir(folder)
		if err := syncFolder(folder); err != nil {
			return err
		}
	}
	return nil
}

func nearestExisting(path string) string {
	for {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
			return path
		}
		path = filepath.Dir(path)
	}
}

// writeUnfinished returns the path of a new file in the folder, once its content is on disk.
func writeUnfinished(folder string, content []byte) (string, error) {
	f, err := os.CreateTemp(folder, unfinishedPrefix)
	if err != nil {
		return "", err
	}
	_, err = f.Write(content)
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return f.Name(), nil
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

// Get implements [Store].
func (d Dir) Get(_ context.Context, name string) ([]byte, error) { return os.ReadFile(d.path(name)) }

// List implements [Store]. It follows no link below the folder.
func (d Dir) List(ctx context.Context, folder string) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		err := fs.WalkDir(os.DirFS(d.path(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil && entry.Type().IsRegular() {
				info, err = entry.Info()
			}
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				pathErr.Path = d.path(path.Join(folder, name))
			}
			if info != nil && !yield(File{path.Join(folder, name), info.Size(), info.ModTime()}, nil) {
				return fs.SkipAll
			}
			return cmp.Or(unlessGone(err), ctx.Err())
		})
		if err != nil {
			yield(File{}, err)
		}
	}
}

// DeleteOlder implements [Store]. A stream's folder goes with its last file.
func (d Dir) DeleteOlder(_ context.Context, name string, than time.Time) error {
	err := removeOlder(d.path(name), than)
	_ = os.Remove(filepath.Dir(d.path(name))) // fails unless it is empty
	return err
}

func removeOlder(path string, than time.Time) error {
	info, err := os.Lstat(path)
	if err == nil && info.ModTime().Before(than) {
		err = os.Remove(path)
	}
	return unlessGone(err)
}

// Try implements [Store]. It creates no folder, which might then belong to another user than weir's.
func (d Dir) Try(context.Context) error {
	written, err := writeUnfinished(nearestExisting(d.path(root)), []byte("weir\n"))
	if err != nil {
		return err
	}
	return os.Remove(written)
}

// Tidy implements [Store].
func (d Dir) Tidy(before time.Time) error {
	entries, err := os.ReadDir(d.path(root))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinishedPrefix) {
			err = cmp.Or(err, removeOlder(filepath.Join(d.path(root), entry.Name()), before))
		}
	}
	return unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
