//go:build !linux

package main

import "os/exec"

// tieToParent has no counterpart here, so a crash leaves cmd running.
func tieToParent(*exec.Cmd) {}
