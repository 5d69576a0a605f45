//go:build unix

package redisrig

import (
	"os"
	"syscall"
	"testing"
)

func pause(t testing.TB, process *os.Process, paused bool) {
	t.Helper()
	signal := syscall.SIGCONT
	if paused {
		signal = syscall.SIGSTOP
	}
	if err := process.Signal(signal); err != nil {
		t.Fatalf("signalling the server: %v", err)
	}
}
