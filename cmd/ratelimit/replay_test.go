package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/accesslog"
	"github.com/ratelimit/ratelimit/internal/replay"
)

// logOf returns n lines of nginx's, all of one second.
func logOf(n int, address, user, request string) string {
	return strings.Repeat(fmt.Sprintf("%s - %s [04/Mar/2027:10:00:00 +0000] \"%s HTTP/1.1\" 200 0 \"-\" \"-\"\n", address, user, request), n)
}

func (s shell) replay(args ...string) (result replay.Result) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.ok(append([]string{"replay", "--format", "json"}, args...)...).stdout), &result); err != nil {
		s.t.Fatal(err)
	}
	return result
}

var columnGap = regexp.MustCompile(`  +`)

// hasRows looks for rows of a table, whose cells are given with " | " between them.
func (o output) hasRows(rows ...string) output {
	o.t.Helper()
	output{o.t, columnGap.ReplaceAllString(o.stdout, " | "), ""}.has(rows...)
	return o
}

func TestReplayReportsOnAnAccessLog(t *testing.T) {
	plans, first := writeFile(t, plansFile), writeFile(t, logOf(4, "192.0.2.1", "-", "GET /")+"junk\n")
	s := shell{t: t}.piping(logOf(4, "192.0.2.1", "-", "GET /") + logOf(2, "192.0.2.2", "-", "GET /"))
	out := s.ok("replay", plans, first, "-").
		hasRows("anonymous | burst | 5 per 10s | 10 | 3 | 0 | 2 | 1 (50%) | 192.0.2.1 | ~8 | ~8", "192.0.2.1 | anonymous | 8 | 3 (37.5%) | 0").
		has("Replayed 10 requests of 2 callers", "3 requests (30%) of 1 caller (50%)", first+`:5: it is in no known format: "junk"`,
			"the caller of all 10 requests", "the duration of all 10", "whole seconds", "name no policy", "Quotas start unused").
		lacks("time zone", "newly")
	if out.stderr != "" {
		t.Errorf("a pipe got %q", out.stderr)
	}

	var top map[string]json.RawMessage
	if err := json.Unmarshal([]byte(s.ok("replay", "--format=json", plans, "-", first).stdout), &top); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"requests": "10", "refused": "3", "callers": "2", "callers_refused": "1", "skipped": "1"} {
		if string(top[name]) != want {
			t.Errorf("%s is %s, want %s", name, top[name], want)
		}
	}
}

func TestReplaysJSONKeepsItsNames(t *testing.T) {
	const receipt = `{"version":1,"start":"2027-03-04T10:00:00Z","duration_ns":1,"account":"a","tier":"free","outcome":"allowed","status":200,"estimated_cost":11,"cost":11}`
	text := shell{t: t}.piping(logOf(6, "192.0.2.1", "-", "GET /")+logOf(11, "192.0.2.1", "ann", "GET /")+receipt+"\njunk").ok("replay",
		"--format=json", "--subject-field=user", "--against", writeFile(t, "default_tier: a\ntiers: {a: {unlimited: true}}"), writeFile(t, plansFile), "-").stdout
	manual, err := os.ReadFile("../../docs/replay.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(`requests refused callers callers_refused delayed callers_delayed longest_wait_ns skipped exempt denied
		abandoned from to tiers name limits algorithm amount per shadow spared percent estimate worst subject account address tier against
		callers_newly_refused callers_refused_more callers_no_longer_refused newly_refused no_longer_refused refused_before receipts
		other_outcome other_tier timeline start notes logs file formats skipped_lines line reason excerpt`) {
		if !strings.Contains(text, `"`+name+`":`) || !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the JSON or the manual lacks %s", name)
		}
	}
	if strings.Contains(text, "null") {
		t.Errorf("an empty list is null:\n%s", text)
	}
}

func TestReplayMapsRoutesAndCallers(t *testing.T) {
	callers := writeFile(t, "match,subject,account,tier\nkey-1,ann,acme,\n192.0.2.9,,,gold\n")
	got := shell{t: t}.piping(logOf(40, "192.0.2.1", "-", "GET /search/a?key=key-1")+logOf(3, "192.0.2.1", "-", "POST /bulk?key=key-2")+
		logOf(7, "192.0.2.9", "-", "GET /bulk")+logOf(9, "192.0.2.1", "-", "GET /healthz")).
		replay(writeFile(t, plansFile), "-", "--subject-field", "query:key", "--callers", callers,
			"--policy", "GET /search/:term=Search", "--cost", "POST /bulk=4", "--exempt", "/healthz")
	want := `[{{ann  } gold 40 10 0 <nil>} {{key-2  } free 3 1 0 <nil>}]`
	if fmt.Sprint(got.Worst) != want || got.Exempt != 9 || got.Requests != 50 || got.Tiers[1].Callers != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestReplayReadsGinsTimesInAZone(t *testing.T) {
	s, plans := shell{t: t}.piping(`[GIN] 2027/07/04 - 10:00:01 | 200 | 1s | 192.0.2.1 | GET "/"`), writeFile(t, plansFile)
	s.ok("replay", plans, "-").has("from 2027-07-04 10:00:00", "taken as UTC")
	s.ok("replay", plans, "-", "--timezone", "Europe/Paris").has("from 2027-07-04 08:00:00").lacks("taken as UTC")
}

func TestReplayFailsAboveAShareOfCallersNewlyRefused(t *testing.T) {
	old, lowered := writeFile(t, plansFile), writeFile(t, strings.Replace(plansFile, "limit: 5,", "limit: 3,", 1))
	s := shell{t: t}.piping(logOf(4, "192.0.2.1", "-", "GET /") + logOf(6, "192.0.2.2", "-", "GET /") +
		logOf(3, "192.0.2.3", "-", "GET /") + logOf(1, "192.0.2.4", "-", "GET /"))
	s.ok("replay", "--against", old, "--max-newly-refused", "25%", lowered, "-").
		has("newly refused: 1 (25%). Refused more often: 1 (25%). No longer refused: 0.").hasRows("192.0.2.1 | anonymous | 4 | 1 (25%) | 0")
	s.run(exitDiffers, "replay", "--against", old, "--max-newly-refused", "24.9%", lowered, "-").has("NEWLY REFUSED", "1 of 4 callers are newly refused")
	s.ok("replay", "--against", lowered, "--max-newly-refused", "0", old, "-").hasRows("NO LONGER REFUSED", "192.0.2.1 | anonymous | 4 | 0 | 1")
}

func TestReplayComparesWithTheDatabaseAndKeepsItsOverrides(t *testing.T) {
	s := newShell(t)
	s.ok("override", "set", "--subject", "ann", "--tier", "gold")
	history := s.ok("history").stdout
	s = s.piping(logOf(20, "192.0.2.1", "ann", "GET /") + logOf(8, "192.0.2.1", "bob", "GET /"))
	got := s.replay("--subject-field", "user", writeFile(t, strings.Replace(plansFile, "limit: 10,", "limit: 5,", 1)), "-")
	if c := got.Against; got.Refused != 3 || c.Refused != 0 || c.CallersNewlyRefused != 1 || c.NewlyRefused[0].Subject != "bob" {
		t.Errorf("got %+v, against %+v", got, c)
	}
	s.ok("history").is(history)
	s.ok("usage", "--all").lacks("bob")
	s.run(exitRefused, "replay", writeFile(t, "default_tier: free\ntiers: {free: {unlimited: true}}"), "-").has("overrides do not fit", "gold")
	s.run(exitMisused, "replay", "--against", writeFile(t, plansFile), writeFile(t, plansFile), "-").has("leave one out")
}

func TestReplayNamesEachMistake(t *testing.T) {
	plans, log := writeFile(t, plansFile), writeFile(t, logOf(1, "192.0.2.1", "-", "GET /"))
	s := shell{t: t}
	for want, args := range map[string][]string{
		"at least one log":        {},
		"no such file":            {log + "x"},
		"is a directory":          {t.TempDir()},
		"is named twice":          {log, log},
		"can be read only once":   {"-", "--against", "-"},
		"use table, json or html": {log, "--format", "csv"},
		"--top: -1 is negative":   {log, "--top", "-1"},
		"with its sign":           {log, "--max-newly-refused", "0.5"},
		"a catalog to compare":    {log, "--max-newly-refused", "1%"},
		`no policy "serch"`:       {log, "--policy", "/s=serch"},
		"has no value":            {log, "--policy", "/s"},
		"--cost: ":                {log, "--cost", "/s=-1"},
		"is not a route":          {log, "--exempt", "healthz"},
		"not a known zone":        {log, "--timezone", "Mars"},
		`the field "usr"`:         {log, "--subject-field", "usr"},
		"the column match":        {log, "--callers", log},
		"--ipv6-prefix: 129":      {log, "--ipv6-prefix", "129"},
	} {
		s.run(exitMisused, append([]string{"replay", plans}, args...)...).has(want)
	}
	s.run(exitRefused, "replay", plans, log, writeFile(t, "a,b\n")).has("no line can be read", accesslog.FormatNames)
	s.run(exitRefused, "replay", plans, "-").has("the logs are empty")
	s.run(exitRefused, "replay", plans, log, "--exempt", "/*").has("all are exempt")
	s.run(exitRefused, "replay", log, plans).has("problem")
}

func TestTextFromLogsStaysText(t *testing.T) {
	const name = `<img/src=x>\x1b[2J\x09\xE2\x80\xAE`
	s := shell{t: t}.piping(logOf(11, "192.0.2.1", name, "GET /") + "</code><script>\x1b[2J\u202e\n")
	args := []string{"replay", writeFile(t, plansFile), "-", "--subject-field", "user", "--tier-field", "user", "--format"}
	s.ok(append(args, "table")...).has(`subject "<img/src=x>\x1b[2J\t\u202e"`).lacks("\x1b", "\u202e")
	s.ok(append(args, "json")...).has(`\u001b[2J\t\u202e`).lacks("\x1b", "\u202e")
	s.ok(append(args, "html")...).has("&lt;img/src=x&gt;", "&lt;script&gt;", `class="timeline"`, `class="beyond" style="width: 100%"`).
		lacks("<img", "<script", "\x1b", "\u202e", "ZgotmplZ", "href=")
}

func TestProgressIsDrawnAndErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		var read, replayed replay.Progress
		read.Done.Store(3e6)
		stop := showProgress(&terminal, &read, &replayed)
		time.Sleep(progressInterval * 3 / 2)
		read.Total.Store(6e6)
		time.Sleep(progressInterval)
		replayed.Total.Store(10)
		replayed.Done.Store(1)
		time.Sleep(progressInterval)
		stop()
		want := "|Reading   3 MB|Reading   [###############               ] 50%|Replaying [###                           ] 10%|"
		if got := strings.ReplaceAll(terminal.String(), eraseLine, "|"); got != want {
			t.Errorf("got %q", got)
		}
	})
}
