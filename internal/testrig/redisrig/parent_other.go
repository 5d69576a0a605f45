//go:build !linux

package redisrig

import "os/exec"

// tieToParent does nothing: only Linux can end a child with its parent.
func tieToParent(*exec.Cmd) {}
