package config

import (
	"io/fs"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	defaultFlushAfter = 5 * time.Minute

	archiveFix = `Add one, such as archive { dir = "/var/lib/weir/archive" }.`
)

func (d *decoder) archive(b *block) {
	if b == nil {
		return
	}
	a := &Archive{Keep: b.get("keep").duration(time.Second), FlushAfter: defaultFlushAfter}
	if v := b.get("flush_after"); v != nil {
		a.FlushAfter = v.duration(0)
	}
	if v := b.get("dir"); v != nil {
		if strings.Contains(v.string(), "://") || strings.HasPrefix(v.string(), "~") {
			v.reject("is not a directory's path", `Write one such as "/var/lib/weir/archive", with no "~". For a bucket, use an s3 block.`)
		}
		a.Dir = b.resolve(v.nonEmpty())
	}
	if 0 < a.Keep && a.Keep < time.Hour {
		b.get("keep").caution("is under an hour", `Older segments are deleted for good. "m" is minutes: for three months, write "90d".`)
	}
	switch s3 := b.child("s3"); {
	case s3 != nil:
		b.get("dir").reject("cannot be combined with an s3 block", "Keep one: an archive is in one place.")
		a.S3 = decodeS3(s3)
	case !b.attempted("dir") && !b.slipped("s3"):
		b.fail(b.header, "the archive block does not say where the archive is", `Add dir = "/var/lib/weir/archive", or an s3 block.`)
	}
	d.Archive = a
}

func decodeS3(b *block) *S3 {
	bucket := b.require("bucket", `"streams"`)
	s := &S3{
		Bucket: strings.TrimSpace(bucket.string()),
		Prefix: strings.Trim(b.get("prefix").string(), "/"),
		Region: b.get("region").word(),
	}
	s.Host, s.TLS = b.require("endpoint", `"https://s3.amazonaws.com"`).webHost()
	if s3utils.CheckValidBucketName(s.Bucket) != nil {
		bucket.reject("is not a bucket's name", "Write the name alone, of 3 to 63 letters, digits, dots and dashes. A folder goes in prefix.")
	}
	if s.Prefix != "" && !fs.ValidPath(s.Prefix) || s.Prefix == "." {
		b.get("prefix").reject("is not a plain path", `Write folders such as "weir/prod", with no "." or ".." among them.`)
	}
	if b.attempted("access_key") || b.attempted("secret_key") {
		s.AccessKey = b.require("access_key", `env("AWS_ACCESS_KEY_ID")`).nonEmpty()
		s.SecretKey = b.require("secret_key", `env("AWS_SECRET_ACCESS_KEY")`).nonEmpty()
	}
	return s
}

// webHost reads a URL that has no more than a scheme, a host and a port. Without a scheme it is HTTPS.
func (v *value) webHost() (host string, secure bool) {
	text := strings.TrimSuffix(v.word(), "/")
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || text != "https://"+u.Host && text != "http://"+u.Host || !isHost(u.Hostname()) {
		v.reject("is not the URL of a server", `Write one such as "https://s3.amazonaws.com" or "http://127.0.0.1:9000", with no login, bucket or path.`)
		return "", false
	}
	return u.Host, u.Scheme == "https"
}
