package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

const plansFile = `default_tier: free
tiers:
  anonymous:
    limits: [{name: burst, algorithm: fixed_window, limit: 5, window: 10s}]
  free:
    limits:
      - {name: burst, algorithm: token_bucket, limit: 100, refill: 20, window: 10s}
      - {name: yearly, algorithm: quota, limit: 10, period: year, by: account, refund: [5xx, 404]}
  gold:
    rank: 2
    limits:
      - {name: burst, algorithm: token_bucket, limit: 1000, refill: 200, window: 10s}
      - {name: yearly, algorithm: quota, limit: 5000, period: year, by: account, refund: [5xx, 404]}
policies:
  search:
    limits: [{name: burst, algorithm: sliding_window, limit: 30, window: 1m, segments: 3, queue: {size: 2}}]
overrides:
  - {account: acme, tier: gold, anchor: 2020-01-31T09:00:00Z, note: billed on the 31st}
  - {account: acme, tier: free, expires: 2021-01-01, note: long over}
`

func TestMain(m *testing.M) {
	// No test may reach the database of whoever runs it.
	if err := os.Unsetenv(dbVariable); err != nil {
		panic(err)
	}
	m.Run()
}

// A shell runs commands, on one database if db is set.
type shell struct {
	t     *testing.T
	db    *sqlrig.DB
	stdin string
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

// newShell returns a shell whose database holds plansFile.
func newShell(t *testing.T) shell {
	t.Helper()
	s := shell{t: t, db: sqlrig.New(t, sqlrig.SQLite)}
	s.piping(plansFile).ok("apply", "-")
	return s
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) run(wantCode int, args ...string) output {
	s.t.Helper()
	if s.db != nil {
		args = slices.Concat([]string{"--db", s.db.URL}, args)
	}
	var stdout, stderr strings.Builder
	if code := run(s.t.Context(), args, strings.NewReader(s.stdin), &stdout, &stderr); code != wantCode {
		s.t.Fatalf("%q: exit code %d, want %d\n%s%s", args, code, wantCode, &stdout, &stderr)
	}
	return output{s.t, stdout.String(), stderr.String()}
}

func (s shell) ok(args ...string) output {
	s.t.Helper()
	return s.run(exitDone, args...)
}

func (s shell) sql(statement string) {
	s.t.Helper()
	if err := s.db.Open(s.t).Exec(statement).Error; err != nil {
		s.t.Fatal(err)
	}
}

// spend starts a limiter on the database, makes the requests, and stops it. It
// returns how many were allowed.
func (s shell) spend(cost int64, requests ...ratelimit.Request) (allowed int) {
	s.t.Helper()
	plans, err := gormstore.Open(s.t.Context(), s.db.Open(s.t))
	if err != nil {
		s.t.Fatal(err)
	}
	l, err := ratelimit.New(s.t.Context(), ratelimit.Config{Tiers: plans, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		s.t.Fatal(err)
	}
	for _, request := range requests {
		if d, err := l.Allow(s.t.Context(), request, cost); err != nil {
			s.t.Error(err)
		} else if d.Allowed {
			allowed++
		}
	}
	if err := l.Close(); err != nil {
		s.t.Fatal(err)
	}
	return allowed
}

func (o output) has(texts ...string) output {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("the output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	return o
}

func (o output) lacks(texts ...string) output {
	o.t.Helper()
	for _, text := range texts {
		if strings.Contains(o.stdout+o.stderr, text) {
			o.t.Errorf("the output has %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	return o
}

func (o output) is(want string) {
	o.t.Helper()
	if o.stdout != want {
		o.t.Errorf("got:\n%s\nwant:\n%s", o.stdout, want)
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tiers.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
