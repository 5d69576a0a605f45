package caller

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func quiet(t testing.TB, cfg JWT) *Verifier {
	v := must(NewVerifier(t.Context(), cfg, slog.New(slog.DiscardHandler)))
	t.Cleanup(v.Close)
	return v
}

func manyRequests(s signer, n int) []*http.Request {
	requests := make([]*http.Request, n)
	for i := range requests {
		requests[i] = bearer(s.token(fmt.Sprintf(`"sub":"user-%d","tier":"gold"`, i)))
	}
	return requests
}

func plainParser() func(*http.Request) {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"HS256"}))
	key := func(*jwt.Token) (any, error) { return secret, nil }
	return func(r *http.Request) {
		must(parser.Parse(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), key))
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	v, p, now := quiet(t, JWT{Secret: secret, Cookie: "s"}), trusting("10.0.0.0/8"), time.Now().UnixMicro()
	token := hs256.token(`"sub":"a","pad":"` + strings.Repeat("x", 2000) + `"`)
	header, cookie := bearer(token), &http.Request{Header: http.Header{"Cookie": {"x=1; s=" + token}}}
	direct, proxied := from("203.0.113.5:1"), from("10.0.0.1:1", "203.0.113.5, 10.0.0.2")
	for name, f := range map[string]func(){
		"cached token":  func() { v.Identify(header, now) },
		"cached cookie": func() { v.Identify(cookie, now) },
		"no token":      func() { v.Identify(direct, now) },
		"IPv4 peer":     func() { p.Address(direct) },
		"IPv4 hop":      func() { p.Address(proxied) },
	} {
		if n := testing.AllocsPerRun(100, f); n != 0 {
			t.Errorf("%s: %v allocations, want none", name, n)
		}
	}
}

func TestMissAllocatesLessThanAPlainParse(t *testing.T) {
	v, r, now, parse := quiet(t, JWT{Secret: secret}), manyRequests(hs256, 1)[0], start, plainParser()
	ours := testing.AllocsPerRun(100, func() {
		now += reverifyAfter.Microseconds()
		if who, _ := v.Identify(r, now); who.Subject == "" {
			t.Fatal("refused")
		}
	})
	if plain := testing.AllocsPerRun(100, func() { parse(r) }); ours >= plain {
		t.Errorf("%v allocations, want fewer than golang-jwt's %v", ours, plain)
	}
}

func BenchmarkHit(b *testing.B) {
	for _, size := range []int{0, 400} {
		requests := make([]*http.Request, 1000)
		for i := range requests {
			requests[i] = bearer(hs256.token(fmt.Sprintf(`"sub":"user-%03d","p":"%*s"`, i, size, "")))
		}
		b.Run(fmt.Sprint(len(bearerToken(requests[0].Header)), "B"), func(b *testing.B) {
			v, now := quiet(b, JWT{Secret: secret}), time.Now().UnixMicro()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				v.Identify(requests[i%len(requests)], now)
			}
		})
	}
}

func BenchmarkMiss(b *testing.B) {
	requests := manyRequests(hs256, 50_000)
	run := func(name string, fresh func(*testing.B) func(*http.Request)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var identify func(*http.Request)
			for i := 0; b.Loop(); i++ {
				if i%len(requests) == 0 {
					identify = fresh(b)
				}
				identify(requests[i%len(requests)])
			}
		})
	}
	ours := func(cfg JWT) func(*testing.B) func(*http.Request) {
		return func(b *testing.B) func(*http.Request) {
			v := must(NewVerifier(b.Context(), cfg, nil))
			v.Close() // no sweeper
			return func(r *http.Request) { v.Identify(r, start) }
		}
	}
	run("Secret", ours(JWT{Secret: secret}))
	run("Keyfunc", ours(countingConfig(new(int))))
	run("golang-jwt", func(*testing.B) func(*http.Request) { return plainParser() })
}

func BenchmarkAddress(b *testing.B) {
	p := trusting("10.0.0.0/8")
	run := func(name string, r *http.Request) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				p.Address(r)
			}
		})
	}
	run("IPv4", from("203.0.113.5:1111"))
	run("IPv6", from("[2001:db8::1]:1111"))
	run("proxied", from("10.0.0.1:1111", "203.0.113.5"))
}
