package redistest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

func serverBinary() (string, error) {
	if chosen := os.Getenv("WEIR_TEST_SERVER"); chosen != "" {
		path, err := exec.LookPath(chosen)
		if err != nil {
			return "", fmt.Errorf("WEIR_TEST_SERVER: %w", err)
		}
		return filepath.Abs(path)
	}
	if path, ok := firstProgram("redis-server", "valkey-server"); ok {
		return path, nil
	}
	return "", errors.New("no redis-server or valkey-server on PATH: install one, or name it in WEIR_TEST_SERVER")
}

// Tool finds a program that comes with the server, such as "cli" or "benchmark":
// beside the server if it is there, else on PATH.
func Tool(name string) (string, error) {
	server, err := serverBinary()
	if err != nil {
		return "", err
	}
	dir, redis, valkey := filepath.Dir(server), "redis-"+name, "valkey-"+name
	if path, ok := firstProgram(filepath.Join(dir, redis), filepath.Join(dir, valkey), redis, valkey); ok {
		return path, nil
	}
	return "", fmt.Errorf("no %s or %s in %s or on PATH", redis, valkey, dir)
}

func firstProgram(names ...string) (string, bool) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}
