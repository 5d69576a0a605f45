package main

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const connections = 64

//go:embed wrk.lua
var wrkScript []byte

func realHTTP(rr *rowRun) ([]contestant, error) {
	tokens, keys := newHMACIssuer(), subjects(callers)
	load, err := rr.prepareWrk(tokens.bearers(keys))
	if err != nil {
		return nil, err
	}
	return rr.stacks(tokens, []string{ours, usualStack, bareGin}, func(s stack) contestant {
		return rr.serve(load, s.router, auditOf(s.used, keys, rr.uncountedByWrk()))
	})
}

func planOverHTTP(rr *rowRun) ([]contestant, error) {
	setting := rr.newPlanSetting(nil)
	load, err := rr.prepareWrk(setting.bearers())
	if err != nil {
		return nil, err
	}
	contestants, err := buildEach([]planFactory{ourPlan, peerPlan}, func(factory planFactory) (contestant, error) {
		s, err := factory.checkedStack(rr, setting)
		if err != nil {
			return contestant{}, err
		}
		c := rr.serve(load, s.router, func(done int) (err error) {
			// The requests that wrk left in flight may still be running.
			await(rr.ctx, func() bool { err = s.audit(done, rr.uncountedByWrk()); return err == nil })
			return err
		})
		c.name = factory.name
		return c, nil
	})
	bare := rr.serve(load, newRouter(), nil)
	bare.name = bareGin
	return append(contestants, bare), err
}

// prepareWrk halves the rounds, and returns a runner that sends the headers and lacks only a URL.
func (rr *rowRun) prepareWrk(headers []string) (wrk, error) {
	program, err := installed("wrk")
	if err != nil {
		return wrk{}, err
	}
	dir, err := rr.tempDir()
	if err != nil {
		return wrk{}, err
	}
	for name, content := range map[string][]byte{"wrk.lua": wrkScript, "tokens": []byte(strings.Join(headers, "\n"))} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return wrk{}, err
		}
	}
	rr.rounds = (rr.rounds + 1) / 2
	return wrk{ctx: rr.ctx, program: program, dir: dir}, nil
}

// uncountedByWrk returns how many requests may have been in flight when rounds ended.
func (rr *rowRun) uncountedByWrk() int { return connections * rr.rounds }

// serve starts a server on loopback, and returns a contestant that loads it.
func (rr *rowRun) serve(load wrk, handler http.Handler, audit func(done int) error) contestant {
	server := httptest.NewServer(handler)
	rr.onClose(server.Close)
	load.url = server.URL + workPath
	return contestant{runner: &load, audit: audit}
}

// A wrk is a runner that loads a server of this process from another one.
type wrk struct {
	ctx               context.Context
	program, dir, url string
	total             int
	p99s              []float64
}

// warmUp does nothing: a round is always one second, the shortest run of wrk, and
// its first milliseconds are warm-up enough.
func (*wrk) warmUp(time.Duration) error { return nil }

func (w *wrk) done() int { return w.total }

// p99 returns the median of the rounds' own figures, because wrk always times each
// request.
func (w *wrk) p99() (time.Duration, error) { return time.Duration(median(w.p99s)), nil }

func (w *wrk) round() (s sample, err error) {
	cmd := exec.CommandContext(w.ctx, w.program, "--threads", "1", "--connections", strconv.Itoa(connections),
		"--duration", "1s", "--timeout", "30s", "--script", "wrk.lua", w.url)
	cmd.Dir = w.dir
	before := allocationsSoFar()
	output, err := cmd.CombinedOutput()
	s.allocations = allocationsSoFar() - before
	if err != nil {
		return s, fmt.Errorf("running wrk: %w\n%s", err, output)
	}
	var (
		failures int
		p99      float64
	)
	_, figures, _ := strings.Cut(string(output), "figures:")
	if _, err := fmt.Sscan(figures, &s.ops, &failures, &s.took, &p99); err != nil || failures > 0 || s.ops == 0 {
		return s, fmt.Errorf("wrk reports failed requests, or none:\n%s", output)
	}
	w.total, w.p99s = w.total+s.ops, append(w.p99s, p99)
	return s, nil
}
