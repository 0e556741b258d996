//go:build !linux

package bind

// handOver does nothing: only Linux can turn new connections away from a listener.
func (*sharedPort) handOver() {}
