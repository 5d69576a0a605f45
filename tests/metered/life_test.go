package metered

import (
	"encoding/csv"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	t.Logf("%s", output)
	check(t, err)
	return string(output)
}

// The script fails unless each stage admits exactly what was bought. This test runs it, and reads the record.
func TestACustomersLifeEndsInARecordToInvoiceFrom(t *testing.T) {
	program, life, command := build(t, "examples/metered"), build(t, "examples/metered/life"), build(t, "cmd/ratelimit")
	redis, db := redisrig.Start(t), sqlrig.New(t, sqlrig.Postgres)
	a, b := start(t, program, redis.Addr, db.URL), start(t, program, redis.Addr, db.URL)
	avoidMidnight()

	began := time.Now().UTC()
	run(t, life, "-account", "initech", "-secret", secret, "-webhook-secret", webhookSecret, "http://"+a.address, "http://"+b.address)
	ended := time.Now()
	for _, in := range []*instance{a, b} {
		in.stop(t)
		if log := in.printed(); !strings.Contains(log, `"/v1/models"`) || !strings.Contains(log, `"/webhooks/billing"`) {
			t.Errorf("%s got no share of the requests or of the events", in.address)
		}
	}
	if want := "time to offer more account=initech tier=team limit=monthly used=150"; !strings.Contains(a.printed()+b.printed(), want) {
		t.Errorf("no instance logged %q", want)
	}

	// list returns the rows of a command's CSV, each as its cells in the named columns.
	list := func(columns string, args ...string) (rows []string) {
		records, err := csv.NewReader(strings.NewReader(run(t, command, append(args, "--db", db.URL, "--format", "csv")...))).ReadAll()
		check(t, err)
		for _, record := range records[1:] {
			var cells []string
			for _, name := range strings.Fields(columns) {
				cells = append(cells, record[slices.Index(records[0], name)])
			}
			rows = append(rows, strings.Join(cells, " "))
		}
		return rows
	}
	want := func(got []string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	want(slices.Sorted(slices.Values(list("account limit shadow tier amount used from_credits overage excess", "usage", "--all"))),
		"initech monthly false free 10 10 0 0 0",
		"initech monthly false starter 20 20 0 0 0",
		"initech monthly false starter 40 30 0 0 0",
		"initech monthly false team 120 150 20 10 0",
		"initech monthly-next true free 5 5 0 0 0",
	)
	want(list("id amount spent left state", "credits", "list"),
		"pi_3 30 5 0 voided",
		"pi_1 15 15 0 spent",
		"pi_2 0 0 0 barred",
	)

	// The periods run from the calendar month's start, without a gap, to a month after the renewal.
	end := time.Date(began.Year(), began.Month(), 1, 0, 0, 0, 0, time.UTC).Format(time.RFC3339)
	for _, row := range slices.Backward(list("start end", "usage", "--all", "--limit", "monthly")) { // the newest is first
		if !strings.HasPrefix(row, end+" ") {
			t.Errorf("the period %s follows one that ended at %s", row, end)
		}
		_, end, _ = strings.Cut(row, " ")
	}
	last, err := time.Parse(time.RFC3339, end)
	check(t, err)
	if last.Before(began.AddDate(0, 0, 28)) || last.After(ended.AddDate(0, 0, 31)) {
		t.Errorf("the last period ends at %s, which is not a month after the renewal", end)
	}
}
