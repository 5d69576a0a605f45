package main

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func (s shell) set(code int, args ...string) output {
	s.t.Helper()
	return s.run(code, append([]string{"override", "set", "--subject", "ann"}, args...)...)
}

func TestSetChangesOnlyTheFieldsNamed(t *testing.T) {
	s := newShell(t)
	s.set(exitDone, "--tier", "Gold", "--anchor", "2020-01-31", "--note", "pays yearly", "--limit", "burst=1500", "--limit", "yearly=9_000")
	s.set(exitDone, "--limit", "burst refill=300").is(`change override for subject "ann"
    tier: gold
    anchor: 2020-01-31T00:00:00Z
    note: "pays yearly"
-   limit: burst=1500 algorithm=token_bucket refill=200 window=10s
+   limit: burst=1500 algorithm=token_bucket refill=300 window=10s
    limit: yearly=9000 algorithm=quota period=year by=account refund=5xx,404
`)
	s.set(exitDone, "--limit", "burst refill=300").is("No changes.\n")
	s.set(exitDone, "--anchor", "", "--note", "", "--remove-limit", "yearly", "--limit", "burst refill=")
	s.ok("override", "show", "--subject", "ann").is(`override for subject "ann"
    tier: gold
    limit: burst=1500 algorithm=token_bucket window=10s
`)
	s.ok("override", "show", "--account", "ann").is("No overrides.\n")
	s.set(exitDone, "--tier", "", "--remove-limit", "burst").has("remove override")
}

func TestTemporaryOverrideLeavesTheLastingOneAlone(t *testing.T) {
	s := newShell(t)
	s.set(exitDone, "--limit", "burst=150 refill=70")
	lasting := s.ok("override", "show", "--subject", "ann").stdout
	s.set(exitRefused, "--temporary", "--note", "x").has("--for")

	start := time.Now()
	out := s.set(exitDone, "--for", "3d", "--limit", "burst=900").has("add temporary", "burst=900 algorithm=token_bucket refill=70")
	expires, err := time.Parse(time.RFC3339, regexp.MustCompile(`\S+Z`).FindString(out.stdout))
	if asOf := expires.Add(-72 * time.Hour); err != nil || asOf.Before(start.Add(-time.Second)) || asOf.After(time.Now().Add(time.Second)) {
		t.Errorf("3d from %v ends at %v (%v)", start, expires, err)
	}
	s.set(exitDone, "--until", "2100-01-01").has("+   expires: 2100-01-01T00:00:00Z", "    limit: burst=900")
	s.set(exitDone, "--temporary", "--note", "import").has("    expires: 2100-01-01T00:00:00Z", `+   note: "import"`)

	s.ok("override", "remove", "--subject", "ann", "--temporary").has("remove temporary", "-   limit: burst=900")
	s.ok("override", "show", "--subject", "ann").is(lasting)
	s.ok("override", "remove", "--subject", "ann", "--temporary").is("No changes.\n")
}

func TestAnExpiredOverrideLendsNothing(t *testing.T) {
	s := newShell(t)
	s.ok("override", "list").has("2021-01-01T00:00:00Z (expired)")
	s.ok("override", "set", "--account", "acme", "--for", "1h", "--limit", "burst=5000").has("refill=200", "-   tier: free")
	s.ok("override", "remove", "--account", "acme").has("-   tier: gold", "temporary override stays")
	s.ok("override", "list").has("burst=5000").lacks("gold")
}

func TestWhereALimitGetsItsOtherFields(t *testing.T) {
	s := newShell(t)
	tests := []struct {
		name string
		args []string
		code int
		want string
	}{
		{"tiers agree", []string{"yearly=50"}, exitDone, "yearly=50 algorithm=quota period=year by=account refund=5xx,404\n"},
		{"a policy's", []string{"Search.Burst=60"}, exitDone, "search.burst=60 algorithm=sliding_window window=1m segments=3 queue.size=2\n"},
		{"tiers differ", []string{"burst=500"}, exitRefused, "--like TIER"},
		{"only in what is given", []string{"burst=500 refill=50"}, exitDone, "burst=500 algorithm=token_bucket refill=50 window=10s\n"},
		{"like", []string{"burst=500", "--like", "gold"}, exitDone, "refill=200"},
		{"like no tier", []string{"burst=500", "--like", "glod"}, exitRefused, `no tier "glod"`},
		{"whole", []string{"burst=5 algorithm=concurrency"}, exitDone, "burst=5 algorithm=concurrency\n"},
		{"mistyped", []string{"annual=50"}, exitRefused, "no limit of that name"},
		{"no such policy", []string{"serch.burst=50"}, exitRefused, "no limit of that name"},
		{"bad amount", []string{"yearly=lots"}, exitRefused, `"lots"`},
		{"no amount", []string{"yearly="}, exitRefused, "limit"},
		{"incomplete", []string{"extra=5 algorithm=fixed_window"}, exitRefused, "window"},
		{"bare name", []string{"yearly"}, exitMisused, "NAME=AMOUNT"},
		{"no such field", []string{"yearly=5 colour=red"}, exitMisused, `no field "colour"`},
		{"field twice", []string{"yearly=5 limit=6"}, exitMisused, "twice"},
		{"limit twice", []string{"yearly=5", "--limit", "yearly by=caller"}, exitMisused, "twice"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := shell{t: t, db: s.db}
			s.run(tt.code, append([]string{"override", "set", "--subject", tt.name, "--limit"}, tt.args...)...).has(tt.want)
			if tt.code != exitDone {
				s.ok("override", "show", "--subject", tt.name).is("No overrides.\n")
			}
		})
	}
}

func TestAnInvalidOverrideIsPointedOut(t *testing.T) {
	s := newShell(t)
	s.sql("UPDATE ratelimit_overrides SET tier = 'glod' WHERE tier = 'gold'")
	s.ok("override", "list").has("(invalid")
	s.ok("override", "show", "--account", "acme").has("invalid: ", `no tier "glod"`)
	s.ok("override", "set", "--account", "acme", "--tier", "gold").has("+   tier: gold")
}

func TestSetKeepsAConcurrentEdit(t *testing.T) {
	for _, tt := range []struct{ flags, edit, kept string }{
		{"--for 1d --limit burst=700", "UPDATE ratelimit_override_limits SET refill = 77", "refill=77"},
		{"--temporary --note again", "UPDATE ratelimit_overrides SET expires_us = 4102444800000000 WHERE subject = 'ann'", "expires: 2100-01-01"},
	} {
		s := newShell(t)
		s.ok("override", "set", "--subject", "ann", "--for", "1d", "--tier", "gold", "--limit", "burst=500")
		other := s.db.Open(t).Begin()
		if err := other.Exec(tt.edit).Error; err != nil {
			t.Fatal(err)
		}
		// Meanwhile the command reads the old override, and waits to write.
		committed := make(chan error)
		time.AfterFunc(300*time.Millisecond, func() { committed <- other.Commit().Error })
		args := append([]string{"--db", s.db.URL, "override", "set", "--subject", "ann"}, strings.Fields(tt.flags)...)
		var said strings.Builder
		if code := run(t.Context(), args, nil, &said, &said); code != exitRefused && code != exitDone {
			t.Errorf("%s: exit code %d: %s", tt.flags, code, &said)
		}
		if err := <-committed; err != nil {
			t.Fatal(err)
		}
		s.ok("override", "show", "--subject", "ann").has(tt.kept)
	}
}
