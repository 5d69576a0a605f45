package testrig

import (
	"io"
	"os/exec"
	"testing"
)

// supervisor kills the server when its standard input closes, which also happens if
// the test's process is killed. The shell ends when the server does.
const supervisor = `exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill -9 $server) >/dev/null 2>&1 & wait $server`

// Supervise runs a server's command in dir until the test ends. The channel is closed
// once the server has exited. stderr may be nil.
func Supervise(t testing.TB, dir string, stderr io.Writer, command ...string) (<-chan struct{}, error) {
	cmd := exec.Command("sh", append([]string{"-c", supervisor, "sh"}, command...)...)
	cmd.Dir, cmd.Stderr = dir, stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed, or the log says why
	}()
	t.Cleanup(func() {
		_ = lifeline.Close() // Wait may have closed it
		<-exited
	})
	return exited, nil
}
