package caller

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/verify"
)

// A provider is a JWKS endpoint that needs no network.
type provider struct {
	mu      sync.Mutex
	reply   reply
	fetches int
}

type reply struct {
	status   int // default 200
	body     string
	location string
	delay    time.Duration
}

func (p *provider) serve(r reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reply = r
}

func (p *provider) count() int {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fetches
}

func (p *provider) RoundTrip(req *http.Request) (*http.Response, error) {
	p.mu.Lock()
	r := p.reply
	p.fetches++
	p.mu.Unlock()
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	case <-time.After(r.delay):
	}
	return &http.Response{
		StatusCode: max(r.status, http.StatusOK),
		Header:     http.Header{"Location": {r.location}},
		Body:       io.NopCloser(strings.NewReader(r.body)),
	}, nil
}

func (p *provider) config() JWT {
	return JWT{JWKSURL: "https://hunter2:hunter2@id.example.com/keys?key=hunter2", Issuer: issuer, HTTPClient: &http.Client{Transport: p}}
}

// A rotation is a Verifier that knows the old key and not yet the next.
type rotation struct {
	*provider
	v         *Verifier
	log       *journal
	old, next signer
	both      string
}

func inRotation(t *testing.T, test func(*testing.T, rotation)) {
	synctest.Test(t, func(t *testing.T) {
		r := rotation{provider: &provider{}, old: edSigner("old"), next: edSigner("next")}
		r.both = jwks(r.old.jwk(""), r.next.jwk(""))
		r.serve(reply{body: jwks(r.old.jwk(""))})
		r.v, r.log = open(t, r.config())
		test(t, r)
	})
}

// try sends a token that is not cached, and reports how long that took.
func (r rotation) try(s signer) (valid bool, took time.Duration) {
	began := time.Now()
	valid = subjectNow(r.v, s.token(`"sub":"a","jti":`+strconv.FormatInt(began.UnixNano(), 10))) == "a"
	return valid, time.Since(began)
}

func TestFirstTokensOfANewKeyShareOneFetch(t *testing.T) {
	inRotation(t, func(t *testing.T, r rotation) {
		r.serve(reply{body: r.both, delay: 100 * time.Millisecond})
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if valid, took := r.try(r.next); !valid || took != 100*time.Millisecond {
					t.Errorf("new key: valid = %v after %v, want true after 100ms", valid, took)
				}
			})
		}
		synctest.Wait()
		if valid, took := r.try(r.old); !valid || took != 0 {
			t.Errorf("old key during the fetch: valid = %v after %v, want true at once", valid, took)
		}
		wg.Wait()
		if n := r.count(); n != 2 {
			t.Errorf("%d fetches, want 2", n)
		}
	})
}

func TestJunkKidsCauseFewFetches(t *testing.T) {
	inRotation(t, func(t *testing.T, r rotation) {
		for i := range 600 {
			if valid, _ := r.try(signer{strconv.Itoa(i), "EdDSA", r.old.key}); valid {
				t.Fatal("a junk kid was accepted")
			}
			time.Sleep(100 * time.Millisecond)
		}
		if n := r.count(); n > 6 {
			t.Errorf("%d fetches in a minute, want at most 6", n)
		}
	})
}

func TestJunkKidsHoldBackARotationBy30sAtMost(t *testing.T) {
	for offset := time.Duration(0); offset < 70*time.Second; offset += 3100 * time.Millisecond {
		inRotation(t, func(t *testing.T, r rotation) {
			time.Sleep(offset)
			r.try(edSigner("junk"))
			r.serve(reply{body: r.both, delay: fetchTimeout - time.Millisecond})
			_, took := r.try(r.next)
			time.Sleep(30*time.Second - took)
			if valid, took := r.try(r.next); !valid || took != 0 {
				t.Errorf("rotation at %v: valid = %v after %v, want true at once", offset, valid, took)
			}
		})
	}
}

func TestWithdrawnKeyStopsWorking(t *testing.T) {
	inRotation(t, func(t *testing.T, r rotation) {
		r.serve(reply{body: jwks(r.next.jwk(""))})
		time.Sleep(59 * time.Second)
		token := r.old.token(`"sub":"a"`)
		if subjectNow(r.v, token) != "a" {
			t.Fatal("refused before the refresh")
		}
		time.Sleep(time.Minute)
		if subjectNow(r.v, token) != "" {
			t.Error("still accepted after two minutes")
		}
	})
}

var failures = []struct {
	name  string
	reply reply
	cause string
}{
	{"hangs", reply{delay: time.Hour}, "deadline exceeded"},
	{"fails", reply{status: 503}, "status 503"},
	{"web page", reply{body: "<html>"}, "not a JSON object"},
	{"discovery document", reply{body: `{"jwks_uri":"https://id.example.com/k"}`}, "discovery document"},
	{"no keys", reply{body: jwks()}, "list is empty"},
	{"only a secret", reply{body: jwks(hs256.jwk(""))}, "not an RSA"},
	{"too long", reply{body: jwks(edSigner("k").jwk("")) + strings.Repeat(" ", maxReplyBytes)}, "longer than"},
	{"redirect to http", reply{status: 302, location: "http://127.0.0.1/keys?key=hunter2"}, "not https"},
	{"redirect loop", reply{status: 302, location: "/keys?key=hunter2"}, "more than 5 times"},
	{"broken redirect", reply{status: 302, location: "https://[/keys?key=hunter2"}, "redirect"},
}

func TestOutageKeepsKeysAndStallsNobody(t *testing.T) {
	for _, tt := range failures {
		t.Run(tt.name, func(t *testing.T) {
			inRotation(t, func(t *testing.T, r rotation) {
				r.serve(tt.reply)
				if _, took := r.try(r.next); took > maxFetchWait {
					t.Errorf("the first unknown kid waited %v", took)
				}
				for range 40 {
					time.Sleep(3 * time.Second)
					known, took := r.try(r.old)
					unknown, waited := r.try(r.next)
					if !known || unknown || took+waited != 0 {
						t.Fatalf("known key: %v after %v; unknown key: %v after %v", known, took, unknown, waited)
					}
				}
				r.serve(reply{body: r.both})
				time.Sleep(30 * time.Second)
				if valid, _ := r.try(r.next); !valid {
					t.Error("the new key is unknown 30s after the outage")
				}
				log := r.log.String()
				if strings.Count(log, "level=WARN") != 1 || strings.Count(log, "is back") != 1 || strings.Contains(log, "hunter2") {
					t.Errorf("want one warning, one recovery and no credential:\n%s", log)
				}
			})
		})
	}
}

func TestOutageAtStartIsAnError(t *testing.T) {
	for _, tt := range failures {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, err := NewVerifier(t.Context(), (&provider{reply: tt.reply}).config(), nil)
				if err == nil {
					t.Fatal("no error")
				}
				for _, want := range []string{"https://id.example.com/keys", tt.cause, "check that JWT.JWKSURL"} {
					if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
						t.Errorf("got %q, want %q and no credential", err, want)
					}
				}
			})
		})
	}
}

func TestContextBoundsOnlyTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, next := &provider{reply: reply{body: jwks(edSigner("old").jwk(""))}}, edSigner("next")
		ctx, cancel := context.WithCancel(t.Context())
		v := must(NewVerifier(ctx, p.config(), nil))
		defer v.Close()
		cancel()
		p.serve(reply{body: jwks(next.jwk("")), delay: time.Millisecond})
		if subjectNow(v, next.token(`"sub":"a"`)) != "a" {
			t.Error("no rotation after the context ended")
		}
		if _, err := NewVerifier(ctx, p.config(), nil); err == nil {
			t.Error("started under an ended context")
		}
	})
}

// The bubble itself fails the test if a goroutine outlives it.
func TestCloseDuringAFetch(t *testing.T) {
	inRotation(t, func(t *testing.T, r rotation) {
		r.serve(reply{delay: time.Hour})
		began := time.Now()
		var wg sync.WaitGroup
		wg.Go(func() { r.try(r.next) })
		synctest.Wait()
		wg.Go(r.v.Close)
		r.v.Close()
		wg.Wait()
		known, _ := r.try(r.old)
		unknown, _ := r.try(r.next)
		if !known || unknown || time.Since(began) != 0 {
			t.Errorf("known = %v, unknown = %v after %v; want true, false at once", known, unknown, time.Since(began))
		}
		time.Sleep(time.Hour)
		if n := r.count(); n != 2 {
			t.Errorf("%d fetches, want 2", n)
		}
	})
}

func TestSyncWaitsForTheKeysThatAreDue(t *testing.T) {
	inRotation(t, func(t *testing.T, r rotation) {
		wantWait := func(ctx context.Context, want time.Duration) {
			t.Helper()
			began := time.Now()
			if verify.Sync(ctx, r.v); time.Since(began) != want {
				t.Errorf("Sync took %v, want %v", time.Since(began), want)
			}
		}
		r.serve(reply{body: jwks(r.next.jwk("")), delay: time.Second})
		wantWait(t.Context(), 0)
		time.Sleep(refreshEvery)
		wantWait(t.Context(), time.Second)
		if valid, _ := r.try(r.old); valid {
			t.Error("the withdrawn key is still in force")
		}

		synctest.Wait()
		time.Sleep(time.Second) // the fetch that the old key has caused
		synctest.Wait()
		r.serve(reply{delay: time.Hour})
		time.Sleep(refreshEvery - time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		wantWait(ctx, time.Second/2)
		wantWait(t.Context(), maxSyncWait-time.Second/2)
		wantWait(t.Context(), 0)

		r.v.Close()
		wantWait(t.Context(), 0)
	})
}
