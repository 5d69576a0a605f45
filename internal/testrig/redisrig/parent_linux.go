package redisrig

import (
	"os/exec"
	"runtime"
	"syscall"
)

// tieToParent has the kernel kill cmd when the calling thread ends, so the
// calling goroutine keeps that thread and must outlive cmd.
func tieToParent(cmd *exec.Cmd) {
	runtime.LockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
