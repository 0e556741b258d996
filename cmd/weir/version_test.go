package main

import "testing"

func TestFromModuleVersion(t *testing.T) {
	for recorded, want := range map[string]string{
		"":                                   "dev",
		"(devel)":                            "dev",
		"v1.2.0":                             "1.2.0",
		"v1.2.0+dirty":                       "1.2.0+dirty",
		"v1.3.0-rc.1":                        "1.3.0-rc.1",
		"v0.0.0-20260102030405-1a2b3c4d5e6f": "0.0.0+g1a2b3c4",
		"v0.0.0-20260102030405-1a2b3c4d5e6f+dirty":   "0.0.0+g1a2b3c4.dirty",
		"v1.2.1-0.20260102030405-1a2b3c4d5e6f":       "1.2.0+g1a2b3c4",
		"v1.2.1-0.20260102030405-1a2b3c4d5e6f+dirty": "1.2.0+g1a2b3c4.dirty",
		"v1.3.0-rc.1.0.20260102030405-1a2b3c4d5e6f":  "1.3.0-rc.1+g1a2b3c4",
	} {
		if got := fromModuleVersion(recorded); got != want {
			t.Errorf("fromModuleVersion(%q) = %q, want %q", recorded, got, want)
		}
	}
}
