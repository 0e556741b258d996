package main

import (
	_ "embed"
	"fmt"
	"os"

	"weir/internal/redistest"
)

//go:embed policy.hcl
var policy string

// A runningWeir is a real `weir run` process, built from this checkout.
type runningWeir struct {
	*redistest.Weir
	addr, adminAddr string
	binaryDir       string
}

func launchWeir(redisAddr string) (w *runningWeir, err error) {
	dir, err := os.MkdirTemp("", "weir-demo")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	binary, err := redistest.BuildWeir(dir)
	if err != nil {
		return nil, err
	}
	w = &runningWeir{binaryDir: dir}
	if w.addr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	if w.adminAddr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	config := fmt.Sprintf("listen { address = %q }\nupstream { address = %q }\nadmin { address = %q }\n\n%s",
		w.addr, redisAddr, w.adminAddr, policy)
	if w.Weir, err = redistest.LaunchWeir(binary, config); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *runningWeir) Close() {
	w.Weir.Close()
	_ = os.RemoveAll(w.binaryDir)
}
