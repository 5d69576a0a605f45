//go:build unix

package sqlrig

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

const nobody = 65534

// isolate gives cmd its own process group, so that Ctrl-C leaves the
// supervisor time to clean up. The servers refuse to run as root, so under
// root it hands cmd and its directory to nobody.
func isolate(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	if err := os.Chown(cmd.Dir, nobody, nobody); err != nil {
		t.Fatal(err)
	}
}
