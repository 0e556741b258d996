package daemon

import (
	"crypto/tls"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/config"
	"weir/rules"
)

func fullConfig() *config.Config {
	return &config.Config{
		Listeners: []config.Listener{{Allow: []netip.Prefix{{}}, TLS: &tls.Config{}}},
		Upstream: config.Upstream{
			TLS:      &tls.Config{},
			Sentinel: &config.Sentinel{Addresses: []string{""}, TLS: &tls.Config{}},
			Cluster:  &config.Cluster{Seeds: []string{""}},
		},
		Admin:   &config.Admin{TLS: &tls.Config{}},
		Sweeper: &config.Sweeper{},
		Archive: &config.Archive{S3: &config.S3{}},
	}
}

func TestWhatAReloadCanChange(t *testing.T) {
	next := fullConfig()
	next.DrainTimeout = time.Hour
	next.Rules = rules.NewSet([]rules.Rule{{Name: "new"}})
	next.Listeners[0].TLS.ServerName, next.Upstream.TLS.ServerName = "renewed", "renewed"
	next.Upstream.Username, next.Upstream.Password = "new", "new"
	next.Upstream.Sentinel.Username, next.Upstream.Sentinel.Password = "new", "new"
	if names := needRestart(fullConfig(), next); names != nil {
		t.Errorf("a restart is asked for %q", names)
	}
}

func isUpstreamLogin(path, field string) bool {
	return strings.HasPrefix(path, ".Upstream") && slices.Contains([]string{"Username", "Password", "Reread"}, field)
}

// This walks the types, so that a new setting cannot be ignored by a reload in silence.
func TestEveryOtherSettingNeedsARestart(t *testing.T) {
	next := fullConfig()
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		if v.Kind() == reflect.Struct {
			for field, value := range v.Fields() {
				if !slices.Contains([]string{"DrainTimeout", "Rules", "Warnings"}, field.Name) && !isUpstreamLogin(path, field.Name) {
					walk(path+"."+field.Name, value)
				}
			}
			return
		}
		was := reflect.ValueOf(v.Interface())
		switch v.Kind() {
		case reflect.String:
			v.SetString("changed")
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Int, reflect.Int64:
			v.SetInt(1)
		default:
			v.SetZero()
		}
		if names := needRestart(fullConfig(), next); len(names) != 1 {
			t.Errorf("a change to %s names %q, want one setting", path, names)
		}
		v.Set(was)
		if path == ".Listeners" {
			walk(path, v.Index(0))
		} else if v.Kind() == reflect.Pointer && !strings.HasSuffix(path, "TLS") {
			walk(path, v.Elem())
		}
	}
	walk("", reflect.ValueOf(next).Elem())
}
