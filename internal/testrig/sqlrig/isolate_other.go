//go:build !unix

package sqlrig

import (
	"os/exec"
	"testing"
)

func isolate(t testing.TB, _ *exec.Cmd) {
	t.Helper()
	t.Skip("throw-away database servers need a Unix shell")
}
