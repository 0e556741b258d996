package compattest

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"weir/config"
	"weir/internal/redistest"
	"weir/rules"
)

// TestConfigFiles only loads the files: the addresses in them are not the test's own.
func TestConfigFiles(t *testing.T) {
	for _, r := range releases(t) {
		t.Run(string(r), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(r.path("config"))))
			setEnv(t, r.list(t, "config/env"))
			m := meanings{facts: facts{}, dir: dir, authorities: writeCertificates(t, dir)}
			paths, err := filepath.Glob(filepath.Join(dir, "*.hcl"))
			must(t, err)
			for _, path := range paths {
				m.addFile(t, path)
			}
			r.check(t, "config.txt", m.facts)
		})
	}
}

// setEnv sets each NAME=value, and unsets each bare NAME.
func setEnv(t *testing.T, variables []string) {
	for _, variable := range variables {
		name, value, set := strings.Cut(variable, "=")
		t.Setenv(name, value)
		if !set {
			must(t, os.Unsetenv(name))
		}
	}
}

// writeCertificates makes the PEM files that the configurations name, and returns the authorities by file.
func writeCertificates(t *testing.T, dir string) map[string]*x509.CertPool {
	authorities := map[string]*x509.CertPool{}
	for caFile, name := range map[string]string{"clients.crt": "weir", "redis-ca.crt": "weir-client"} {
		ca := redistest.NewCA(t)
		cert := ca.Issue(t, name)
		must(t, os.Rename(ca.File, filepath.Join(dir, caFile)))
		must(t, os.Rename(cert.CertFile, filepath.Join(dir, name+".crt")))
		must(t, os.Rename(cert.KeyFile, filepath.Join(dir, name+".key")))
		authorities[caFile] = ca.ClientConfig().RootCAs
	}
	return authorities
}

// meanings collects the values that the files of one folder load as.
type meanings struct {
	facts
	dir         string
	authorities map[string]*x509.CertPool
}

func (m meanings) addFile(t *testing.T, path string) {
	name := filepath.Base(path)
	cfg, err := config.Load(path, config.Serving)
	if err != nil {
		t.Fatalf("%s does not load: %v", name, err)
	}
	m.addValue(name+": Config", reflect.ValueOf(cfg))
	for _, scope := range []config.Scope{config.Sweeping, config.RulesOnly} {
		if part, err := config.Load(path, scope); err != nil {
			t.Errorf("%s does not load in scope %d: %v", name, scope, err)
		} else if part.Rules.Hash() != cfg.Rules.Hash() {
			t.Errorf("%s has other rules in scope %d", name, scope)
		}
	}
}

// addValue adds a fact for each value that can be reached from v.
func (m meanings) addValue(path string, v reflect.Value) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		m.add("%s = nil", path)
		return
	}
	switch value := v.Interface().(type) {
	case config.Diagnostics: // warnings may come, go and be reworded
	case *rules.Set:
		m.addRules(path, value)
	case *tls.Config:
		m.addTLS(path, value)
	case string:
		m.add("%s = %+q", path, strings.ReplaceAll(value, m.dir, "<folder>"))
	case fmt.Stringer:
		m.add("%s = %s", path, value)
	default:
		m.addParts(path, v)
	}
}

func (m meanings) addParts(path string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		m.addValue(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				m.addValue(path+"."+field.Name, value)
			}
		}
	case reflect.Slice:
		m.add("%s has %d", path, v.Len())
		for i := range v.Len() {
			m.addValue(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	default:
		m.add("%s = %v", path, v)
	}
}

// addRules leaves a rule's unset fields to the hash.
func (m meanings) addRules(path string, set *rules.Set) {
	m.add("%s.Hash() = %s", path, set.Hash())
	for _, rule := range set.Rules() {
		for field, value := range reflect.ValueOf(*rule).Fields() {
			if field.IsExported() && field.Name != "Name" && !value.IsZero() {
				m.addValue(fmt.Sprintf("%s[%s].%s", path, rule.Name, field.Name), value)
			}
		}
	}
}

func (m meanings) addTLS(path string, c *tls.Config) {
	var presented []string
	for _, cert := range c.Certificates {
		presented = append(presented, cert.Leaf.Subject.CommonName)
	}
	m.add("%s.Certificates = %q", path, presented)
	m.add("%s.ClientAuth = %s", path, c.ClientAuth)
	m.add("%s.ClientCAs = %s", path, m.fileOf(c.ClientCAs))
	m.add("%s.InsecureSkipVerify = %t", path, c.InsecureSkipVerify)
	m.add("%s.MinVersion = %s", path, tls.VersionName(c.MinVersion))
	m.add("%s.RootCAs = %s", path, m.fileOf(c.RootCAs))
	m.add("%s.ServerName = %q", path, c.ServerName)
}

func (m meanings) fileOf(pool *x509.CertPool) string {
	if pool == nil {
		return "nil"
	}
	for file, authority := range m.authorities {
		if pool.Equal(authority) {
			return file
		}
	}
	return "unknown"
}
