// Package nginxrig starts a real, throw-away nginx for tests, on loopback.
package nginxrig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig"
)

// maxWait bounds the wait for the server. It is long for the sake of busy machines.
const maxWait = 30 * time.Second

// One process, so that killing it leaves no worker, and no file outside its directory.
const configuration = `daemon off; master_process off; pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server { listen %s; location / { proxy_pass %s; %s } }
}
`

// Start puts nginx in front of an upstream URL until the test ends, and returns its
// own URL. The directives go into the location that passes requests on.
func Start(t testing.TB, upstream, directives string) string {
	t.Helper()
	binary := testrig.Binary(t, "nginx", "nginx", "/usr/sbin/nginx")
	var err error
	for range 3 { // another test may take the port first
		address := fmt.Sprint("127.0.0.1:", testrig.FreePort(t))
		if err = launch(t, binary, fmt.Sprintf(configuration, address, upstream, directives)); err == nil {
			return "http://" + address
		}
	}
	t.Fatal(err)
	return ""
}

// launch starts the server and waits until it listens.
func launch(t testing.TB, binary, text string) error {
	dir := t.TempDir()
	file, log := filepath.Join(dir, "nginx.conf"), filepath.Join(dir, "error.log")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	exited, err := testrig.Supervise(t, dir, nil, binary, "-p", dir, "-c", file, "-e", log)
	if err != nil {
		return err
	}

	for deadline := time.Now().Add(maxWait); time.Now().Before(deadline); {
		// nginx writes this file once it has bound its port.
		if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
			return nil
		}
		select {
		case <-exited:
			deadline = time.Time{}
		case <-time.After(5 * time.Millisecond):
		}
	}
	said, _ := os.ReadFile(log)
	return fmt.Errorf("nginx did not start:\n%s", said)
}
