package archive

import (
	"context"
	"errors"
	"iter"
	"time"
)

// A Store holds files, by names with slashes. It is safe for concurrent use.
type Store interface {
	// Put returns once the file would outlast a crash. No reader ever sees a part of it.
	Put(ctx context.Context, name string, content []byte) error
	// Get fails with errUnavailable if the fault is not the file's.
	Get(ctx context.Context, name string) ([]byte, error)
	// List gives the files at any depth below a folder, which need not exist. An error ends it.
	List(ctx context.Context, folder string) iter.Seq2[File, error]
	// DeleteOlder spares a file that has been written again since that time. One that is gone is no error.
	DeleteOlder(ctx context.Context, name string, than time.Time) error
	// Try writes something small, and leaves nothing behind.
	Try(ctx context.Context) error
	// Tidy removes what writes that began before that time have left, if they were cut off.
	Tidy(before time.Time) error
	// String says where the store is, and holds no secret.
	String() string
}

var errUnavailable = errors.New("the store is unavailable")

// A File is what a [Store] lists.
type File struct {
	Name    string
	Bytes   int64
	Written time.Time
}
