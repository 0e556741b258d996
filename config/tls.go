package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
)

// serverTLS decodes the tls block of something that listens. Without a block it returns nil.
func serverTLS(b *block) *tls.Config {
	if b == nil {
		return nil
	}
	c := &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: keyPair(b),
		ClientCAs:    b.get("client_ca_file").authorities(),
	}
	if c.ClientCAs != nil {
		c.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return c
}

// clientTLS decodes the tls block of something that weir connects to. Without a block it returns nil.
func clientTLS(b *block) *tls.Config {
	if b == nil {
		return nil
	}
	c := &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    b.get("ca_file").authorities(),
		ServerName: b.get("server_name").nonEmpty(),
	}
	if b.attempted("cert_file") || b.attempted("key_file") {
		c.Certificates = keyPair(b)
	}
	return c
}

func keyPair(b *block) []tls.Certificate {
	cert, key := b.require("cert_file", `"weir.crt"`), b.require("key_file", `"weir.key"`)
	certPEM, keyPEM := cert.pem(), key.pem()
	if !cert.ok() || !key.ok() {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		cert.reject("and key_file are not a pair: "+strings.TrimPrefix(err.Error(), "tls: "),
			"Name a PEM certificate and its own private key, which must not be encrypted.")
		return nil
	}
	return []tls.Certificate{pair}
}

func (v *value) authorities() *x509.CertPool {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(v.pem()) {
		v.reject("holds no certificate", "Name a file of PEM certificates.")
		return nil
	}
	return pool
}

// pem returns the contents of the file that v names.
func (v *value) pem() []byte {
	path := v.nonEmpty()
	if strings.Contains(path, "-----BEGIN") {
		v.reject("takes a path, not the file's contents", "Write the path in quotes, without file().")
	}
	if !v.ok() {
		return nil
	}
	if v.budget.exceeded != nil {
		v.failed = true // the limit has been reported
		return nil
	}
	text, err := v.readNamed(path)
	if errors.Is(err, overBudget) {
		v.exceed()
	} else if err != nil {
		v.reject("cannot be read: "+err.Error(), fixPath)
	}
	return []byte(text)
}
