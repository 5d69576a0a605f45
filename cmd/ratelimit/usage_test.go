package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit"
)

var (
	plainNames = []string{"ann", "auth0|123", "ann@example.com", "007", "Zoë, \"Z\"", `dom\ann`, "a=1"}
	oddNames   = []string{
		"=1+1", "+15550100", "-2+3", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1+1", "＝1+1", "a;=1+1", "a\n=1+1", "'quoted",
		"red\x1b[31m", "csi\u009b2J", "del\x7f", "\u202eright-to-left", "tag\U000e0041", "nul\x00", "latin\xe9",
	}
)

func usedByAll(t *testing.T) (shell, []string) {
	s, names := newShell(t), slices.Concat(plainNames, oddNames)
	var requests []ratelimit.Request
	for _, name := range names {
		requests = append(requests, ratelimit.Request{Subject: name})
	}
	s.spend(3, requests...)
	return s, names
}

func TestUsageFormats(t *testing.T) {
	s := newShell(t)
	s.ok("usage").is("No usage is recorded.\n")
	s.ok("usage", "--format", "json").is("[]\n")
	const heading = "subject,account,limit,period,by,start,end,used,amount,shadow,tier,from_credits,overage,excess\n"
	s.ok("usage", "--format", "csv").is(heading)

	s.spend(3, ratelimit.Request{Subject: "ann", Account: "initech"}, ratelimit.Request{Subject: "bob"})
	s.sql("UPDATE ratelimit_usage SET tier = 'pro', used = 16, from_credits = 3, overage = 2, excess = 1")
	year := time.Now().UTC().Year()
	start, end := fmt.Sprint(year, "-01-01T00:00:00Z"), fmt.Sprint(year+1, "-01-01T00:00:00Z")
	s.ok("usage", "--account", "initech").is("SUBJECT  ACCOUNT  LIMIT   USED  AMOUNT  SHARE  START                 END                   TIER  FROM-CREDITS  OVERAGE  EXCESS\n" +
		"-        initech  yearly  16    10      160%   " + start + "  " + end + "  pro   3             2        1\n")
	s.ok("usage", "--subject", "bob", "--format", "csv").is(heading + "bob,,yearly,year,account," + start + "," + end + ",16,10,false,pro,3,2,1\n")
	s.ok("usage", "--subject", "bob", "--format", "json").is(`[
  {"subject":"bob","account":"","limit":"yearly","period":"year","by":"account","start":"` + start + `","end":"` + end + `","used":16,"amount":10,"shadow":false,"tier":"pro","from_credits":3,"overage":2,"excess":1}
]
`)
}

func TestUsageFilters(t *testing.T) {
	s := newShell(t)
	s.spend(3, ratelimit.Request{Subject: "ann"}, ratelimit.Request{Subject: "bob"})
	day := func(n int) int64 { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC).UnixMicro() }
	s.sql(fmt.Sprintf("UPDATE ratelimit_usage SET start_us = %d, end_us = %d WHERE subject = 'bob'", day(1), day(2)))

	s.ok("usage").has("ann").lacks("bob")
	s.ok("usage", "--all").has("ann", "bob")
	s.ok("usage", "--to", "2020-01-02").has("bob").lacks("ann")
	s.ok("usage", "--from", "2020-01-02").has("ann").lacks("bob")
	s.ok("usage", "--limit", "yearly").has("ann")
	s.ok("usage", "--limit", "monthly").lacks("ann")
}

func TestNoNameBecomesAFormula(t *testing.T) {
	s, names := usedByAll(t)
	records, err := csv.NewReader(strings.NewReader(s.ok("usage", "--format", "csv").stdout)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var restored []string
	for _, record := range records[1:] {
		cell, marked := strings.CutPrefix(record[0], "'")
		if marked == slices.Contains(plainNames, cell) || strings.ContainsAny(cell, ";\t\r\n") {
			t.Errorf("a subject's cell is %q", record[0])
		}
		if marked {
			if cell, err = strconv.Unquote(`"` + cell + `"`); err != nil {
				t.Errorf("%q cannot be undone: %v", record[0], err)
			}
		}
		restored = append(restored, cell)
	}
	if slices.Sort(restored); !slices.Equal(restored, slices.Sorted(slices.Values(names))) {
		t.Errorf("the file names %q, want %q", restored, names)
	}
}

func TestJSONKeepsNamesExact(t *testing.T) {
	s, names := usedByAll(t)
	var records []usageRecord
	if err := json.Unmarshal([]byte(s.ok("usage", "--format", "json").stdout), &records); err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if !slices.ContainsFunc(records, func(r usageRecord) bool { return r.Subject == strings.ToValidUTF8(name, "\ufffd") }) {
			t.Errorf("%q is missing", name)
		}
	}
}

func TestNothingCanGarbleATerminal(t *testing.T) {
	s, _ := usedByAll(t)
	const text = "red\x1b[31m\tcsi\u009b\u202e\nforged"
	var outputs []output
	for _, name := range oddNames {
		outputs = append(outputs,
			s.ok("override", "set", "--subject="+name, "--note", text, "--actor", text),
			s.ok("override", "show", "--subject="+name),
			s.ok("usage", "reset", "--subject="+name))
	}
	for _, command := range []string{"usage", "usage --format json", "usage --format csv", "override list", "history --last 0", "export"} {
		outputs = append(outputs, s.ok(strings.Fields(command)...))
	}
	s.piping(s.ok("export").stdout).ok("apply", "-").is("No changes.\n")
	outputs = append(outputs, s.run(exitMisused, "validate", "no\x1b[2Jfile"), s.run(exitMisused, "--no\x1b[2Jflag"))

	for _, o := range outputs {
		all := o.lacks("\nforged").stdout + o.stderr
		if !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("an output has characters that do not print: %q", all)
		}
	}
}
