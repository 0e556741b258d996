package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"weir/config"
)

// A bucket is a [Store] in S3.
type bucket struct {
	client *minio.Client
	name   string
	prefix string // empty, or ending in a slash
}

// openBucket sends nothing. It asks no metadata service for credentials.
func openBucket(c *config.S3) (*bucket, error) {
	login := credentials.NewChainCredentials([]credentials.Provider{
		&credentials.Static{Value: credentials.Value{AccessKeyID: c.AccessKey, SecretAccessKey: c.SecretKey, SignerType: credentials.SignatureV4}},
		&credentials.EnvAWS{},
	})
	if found, err := login.GetWithContext(nil); err != nil || found.AccessKeyID == "" {
		return nil, errors.New("there are no credentials for S3; set access_key and secret_key, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	client, err := minio.New(c.Host, &minio.Options{Creds: login, Secure: c.TLS, Region: c.Region, MaxRetries: 3})
	return &bucket{client, c.Bucket, strings.TrimPrefix(c.Prefix+"/", "/")}, err
}

func (b *bucket) String() string { return "s3://" + b.name + "/" + b.prefix }

// Put sends one request, so that no part is left behind if it is cut off.
func (b *bucket) Put(ctx context.Context, name string, content []byte) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(content), int64(len(content)),
		minio.PutObjectOptions{ContentType: "application/zstd", DisableMultipart: true, SendContentMd5: true})
	return err
}

func (b *bucket) Get(ctx context.Context, name string) ([]byte, error) {
	object, err := b.client.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	content, err := io.ReadAll(object)
	if code := minio.ToErrorResponse(err).Code; err != nil && code != minio.NoSuchKey && code != minio.AccessDenied && code != "InvalidObjectState" {
		err = fmt.Errorf("%w: %w", errUnavailable, err)
	}
	return content, err
}

func (b *bucket) List(ctx context.Context, folder string) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder + "/", Recursive: true}) {
			if !yield(File{strings.TrimPrefix(object.Key, b.prefix), object.Size, object.LastModified}, object.Err) || object.Err != nil {
				return
			}
		}
		if ctx.Err() != nil { // the iterator just ends
			yield(File{}, ctx.Err())
		}
	}
}

func (b *bucket) DeleteOlder(ctx context.Context, name string, than time.Time) error {
	object, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
	if err == nil && object.LastModified.Before(than) {
		err = b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil
	}
	return err
}

// Try always uses one name, since a writer that has no keep need not be allowed to delete.
func (b *bucket) Try(ctx context.Context) error {
	const name = root + "/.weir-try"
	err := b.Put(ctx, name, []byte("weir\n"))
	if err == nil {
		_ = b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})
	}
	return err
}

func (*bucket) Tidy(time.Time) error { return nil }
