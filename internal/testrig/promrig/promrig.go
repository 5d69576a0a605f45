// Package promrig starts a real, throw-away Prometheus for tests, on loopback.
package promrig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig"
)

// maxWait bounds the wait for the server. It is long for the sake of busy machines.
const maxWait = time.Minute

const configuration = `global: {scrape_interval: 200ms}
rule_files: [rules.yml]
scrape_configs:
  - job_name: targets
    static_configs:
`

var listening = regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)\s`)

// A Target is a server whose /metrics is scraped, and the labels that its series get.
type Target struct{ Address, Job, Instance string }

// Start runs Prometheus with the given rule file until the test ends, and returns its
// URL. It scrapes each target five times a second, but only begins after about 5 s,
// which no setting shortens. An invalid rule fails the test.
func Start(t testing.TB, rules string, targets ...Target) string {
	t.Helper()
	binary, dir := testrig.Binary(t, "prometheus", "prometheus"), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("starting Prometheus: %v", err)
		}
	}
	text := []byte(configuration)
	for _, target := range targets {
		text = fmt.Appendf(text, "      - {targets: [%q], labels: {job: %q, instance: %q}}\n", target.Address, target.Job, target.Instance)
	}
	must(os.WriteFile(filepath.Join(dir, "prometheus.yml"), text, 0o600))
	must(os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(rules), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(err)
	defer log.Close()

	exited, err := testrig.Supervise(t, dir, log, binary,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	must(err)

	for deadline, ended := time.Now().Add(maxWait), false; ; {
		said, err := os.ReadFile(log.Name())
		must(err)
		if ended || time.Now().After(deadline) {
			t.Fatalf("Prometheus did not start:\n%s", said)
		}
		if address := listening.FindSubmatch(said); address != nil && bytes.Contains(said, []byte("Server is ready")) {
			return "http://" + string(address[1])
		}
		select {
		case <-exited:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}
