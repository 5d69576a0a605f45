package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
)

func repeatingTokens(algorithm, peer string) func(*rowRun) ([]contestant, error) {
	return func(rr *rowRun) ([]contestant, error) {
		tokens, err := newIssuer(algorithm)
		if err != nil {
			return nil, err
		}
		keys := rr.repeatCallers()
		headers := tokens.bearers(keys)
		return rr.stacks(tokens, []string{ours, peer, bareGin}, func(s stack) contestant {
			return contestant{runner: s.repeating(headers), audit: auditOf(s.used, keys, 0)}
		})
	}
}

func newTokens(rr *rowRun) ([]contestant, error) {
	tokens, keys := newHMACIssuer(), subjects(callers)
	return rr.stacks(tokens, []string{ours, usualStack}, func(s stack) contestant {
		var fresh []string
		d := newDriver(s.router)
		return contestant{audit: auditOf(s.used, keys, 0), runner: &loop{
			inputs: len(keys), beforeBatch: d.reset,
			prepare: func(ops int) {
				fresh = make([]string, ops)
				for i := range fresh {
					fresh[i] = tokens.bearer(keys[i%len(keys)])
				}
			},
			do: func(int) error {
				header := fresh[0]
				fresh = fresh[1:]
				return d.get(workPath, header)
			},
		}}
	})
}

func (rr *rowRun) stacks(tokens *issuer, names []string, build func(stack) contestant) ([]contestant, error) {
	return buildEach(names, func(name string) (contestant, error) {
		s, err := rr.newStack(name, tokens)
		if err != nil {
			return contestant{}, err
		}
		c := build(s)
		c.name = name
		return c, nil
	})
}

func (s stack) repeating(headers []string) *loop {
	d := newDriver(s.router)
	return &loop{inputs: len(headers), beforeBatch: d.reset, do: func(i int) error { return d.get(workPath, headers[i]) }}
}

// repeatingTogether is repeating for several goroutines. Emptying their writers is on
// the clock, for every contestant.
func (s stack) repeatingTogether(headers []string, goroutines int) *loop {
	free := make(chan *driver, goroutines)
	for range goroutines {
		free <- newDriver(s.router)
	}
	return &loop{inputs: len(headers), goroutines: goroutines, do: func(i int) error {
		d := <-free
		err := d.get(workPath, headers[i])
		d.reset()
		free <- d
		return err
	}}
}

// A driver sends requests in-process and allocates nothing. It has a writer for
// each request of a batch, so that emptying them stays off the clock.
type driver struct {
	handler       http.Handler
	request       *http.Request
	authorization []string
	writers       [batchSize]writer
	next          int
}

func newDriver(handler http.Handler) *driver {
	d := &driver{handler: handler, request: httptest.NewRequest(http.MethodGet, "/", nil), authorization: []string{""}}
	d.request.Header = http.Header{"Authorization": d.authorization, "Accept": {"*/*"}, "User-Agent": {"bench"}}
	for i := range d.writers {
		d.writers[i].header = http.Header{}
	}
	return d
}

func (d *driver) reset() {
	for i := range d.next {
		clear(d.writers[i].header)
		d.writers[i].status = 0
	}
	d.next = 0
}

func (d *driver) get(path, authorization string) error {
	w := &d.writers[d.next]
	d.next++
	d.request.URL.Path, d.authorization[0] = path, authorization
	d.handler.ServeHTTP(w, d.request)
	if w.status != http.StatusOK {
		return fmt.Errorf("GET %s answered %d, not 200", path, w.status)
	}
	return nil
}

type writer struct {
	header http.Header
	status int
}

func (w *writer) Header() http.Header         { return w.header }
func (w *writer) WriteHeader(status int)      { w.status = status }
func (w *writer) Write(p []byte) (int, error) { return len(p), nil }
