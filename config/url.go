package config

import (
	"crypto/tls"
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

const urlFix = `Write "redis://user:password@host:port", "rediss://..." or "unix:///path", with no options but go-redis's. ` +
	"In the login, percent-encode all but letters and digits: # is %23."

// A URL is what weir takes from a Redis URL. It leaves out go-redis's options for timeouts and pools.
type URL struct {
	Address            string // "host:port" or "unix:path"
	Username, Password string
	DB                 int
	TLS                *tls.Config // nil unless the scheme is rediss
}

// ParseURL reads a redis://, rediss:// or unix:// URL. Its error holds no part of the text.
func ParseURL(text string) (URL, error) {
	text = strings.TrimSpace(text)
	options, err := redis.ParseURL(text)
	parts, _ := url.Parse(text)
	// A bare # in a password ends the host early, so the start of the password would be dialled and shown.
	if err != nil || parts.Opaque != "" || strings.Contains(parts.Fragment+parts.RawQuery, "@") {
		return URL{}, errors.New("not a Redis URL; " + lowerFirst(strings.TrimSuffix(urlFix, ".")))
	}
	u := URL{Address: options.Addr, Username: options.Username, Password: options.Password, DB: options.DB, TLS: options.TLSConfig}
	if options.Network == "unix" {
		u.Address = unixPrefix + u.Address
	}
	return u, nil
}

func (v *value) url() URL {
	u, err := ParseURL(v.string())
	if err != nil {
		v.reject("is not a Redis URL", urlFix)
	}
	return u
}

// upstreamURL returns the address in an upstream block's url, and settles whether it takes TLS.
func (d *decoder) upstreamURL(v *value) endpoint {
	u := v.url()
	address := v.endpointAt(u.Address).requireDestination()
	if u.DB != 0 {
		v.caution("names a database, which has no effect", "Clients select their own, and rules cover all. To narrow a rule, set its databases.")
	}
	switch {
	case u.TLS == nil && d.Upstream.TLS != nil && address.socket == "":
		v.reject("does not use TLS, but there is a tls block", `Start it with "rediss://", or remove the block.`)
	case u.TLS == nil:
	case d.Upstream.TLS == nil:
		d.Upstream.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if u.TLS != nil && u.TLS.InsecureSkipVerify {
		d.Upstream.TLS.InsecureSkipVerify = true
		v.caution("has skip_verify, so anyone on the way can pose as Redis", "Remove it, and name the authority with ca_file in a tls block.")
	}
	return address
}
