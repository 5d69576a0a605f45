package main

import (
	"os/exec"
	"syscall"
)

// tieToParent has the kernel end cmd if this process dies without cleaning up.
func tieToParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
