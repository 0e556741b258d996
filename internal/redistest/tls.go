package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Certificate is a key pair, in memory and as PEM files.
type Certificate struct {
	tls.Certificate
	CertFile, KeyFile string
}

// A CA is a certificate authority that lasts as long as the test.
type CA struct {
	File string // its certificate, as PEM

	root Certificate
}

// NewCA makes a certificate authority.
func NewCA(t testing.TB) *CA {
	t.Helper()
	root := issue(t, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	return &CA{File: root.CertFile, root: root}
}

// Issue returns a certificate for localhost and the loopback addresses, good for servers and clients.
func (ca *CA) Issue(t testing.TB, commonName string) Certificate {
	t.Helper()
	return issue(t, &ca.root, &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// ClientConfig trusts this authority alone, and presents the given certificates.
func (ca *CA) ClientConfig(present ...Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(ca.root.Leaf)
	for _, cert := range present {
		config.Certificates = append(config.Certificates, cert.Certificate)
	}
	return config
}

// SelfSigned writes a certificate that no one vouches for into dir.
func SelfSigned(dir string) (Certificate, error) {
	return sign(dir, nil, &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}})
}

func issue(t testing.TB, signer *Certificate, template *x509.Certificate) Certificate {
	t.Helper()
	cert, err := sign(t.TempDir(), signer, template)
	must(t, err)
	return cert
}

// sign has signer sign the template, or the new key itself if signer is nil.
func sign(dir string, signer *Certificate, template *x509.Certificate) (Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Certificate{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent := tls.Certificate{Leaf: template, PrivateKey: key}
	if signer != nil {
		parent = signer.Certificate
	}
	certDER, err1 := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	keyDER, err2 := x509.MarshalPKCS8PrivateKey(key)

	cert := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	err3 := os.WriteFile(cert.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600)
	err4 := os.WriteFile(cert.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600)
	cert.Certificate, err = tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	return cert, errors.Join(err1, err2, err3, err4, err)
}

// StartTLS starts a server that speaks only TLS. It demands a client certificate from ca,
// unless args include --tls-auth-clients no.
func StartTLS(t testing.TB, ca *CA, args ...string) *Server {
	t.Helper()
	return ca.start(t, "", args)
}

// start starts a server that speaks TLS under this authority, or a plain one if ca is nil.
func (ca *CA) start(t testing.TB, conf string, args []string) *Server {
	t.Helper()
	if ca == nil {
		return start(t, conf, "--port", args)
	}
	cert := ca.Issue(t, "redis")
	flags := []string{"--port", "0", "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", ca.File}
	s := start(t, conf, "--tls-port", append(flags, args...))
	s.tls = ca.ClientConfig(cert)
	return s
}
