//go:build !unix

package redisrig

import (
	"os"
	"testing"
)

func pause(t testing.TB, _ *os.Process, _ bool) {
	t.Skip("freezing a server needs Unix signals")
}
