package redistest

import (
	"bytes"
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// A process is a child whose output is kept.
type process struct {
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	err    error // set before exited is closed
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = time.Second // a server's own forks may outlive it and hold the pipe
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) run(started chan<- error) {
	// Linux kills the child when the thread that started it ends, so hold on to that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
		close(p.exited)
	}
}

// await returns once ready does. Otherwise the process is gone and the error has its output.
func (p *process) await(ready func() bool) error {
	timeout := time.After(patience)
	for !ready() {
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended while starting (%s):\n%s", p.cmd.Path, p.cmd.ProcessState, &p.output)
		case <-timeout:
			p.kill()
			return fmt.Errorf("%s is not ready after %s:\n%s", p.cmd.Path, patience, &p.output)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// output is a buffer that may be read while it is written.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
