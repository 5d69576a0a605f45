package counttest

import (
	"time"
	_ "time/tzdata" // the machine may have no zone files

	"github.com/ratelimit/ratelimit/internal/count"
)

var planCases = []testCase{
	{"an upgrade gives the difference", func(r *rig) {
		for i, rule := range timed(10) {
			r.admits(10, 50, charge(rule, alice, 1))
			r.admits(10, 15, charge(timed(20)[i], alice, 1))
			r.admits(0, 1, charge(rule, alice, 1))
		}
	}},
	{"a downgrade forgives nothing", func(r *rig) {
		for i, rule := range timed(100) {
			r.passes(rule, 35)
			r.equal("use", r.decides(false, charge(timed(10)[i], alice, 1))[0].Used, 35)
		}
	}},
	{"a bucket recovers at the rate of its last charge", func(r *rig) {
		slow, fast := bucket(10, 1, minute), bucket(20, 10, minute)
		r.passes(slow, 10)
		r.at(minute)
		r.uses(fast, alice, 9)
		r.passes(fast, 11)
		r.at(2 * minute)
		r.uses(slow, alice, 10)
	}},
	{"an account's users share its quota", func(r *rig) {
		shared, own := quota(5, "month", time.UTC), fixed(10, minute)
		r.admits(3, 3, charge(shared, acme, 1), charge(own, alice, 1))
		r.admits(2, 3, charge(shared, acme, 1), charge(own, bob, 1))
		r.uses(own, bob, 2)
	}},
	{"an anchor on the 31st follows short months", func(r *rig) {
		monthly := charge(quota(1, "month", time.UTC), alice, 1)
		monthly.Anchor = date(2027, time.January, 31, 0)
		r.setTime(monthly.Anchor)
		for _, end := range []int64{date(2027, time.February, 28, 0), date(2027, time.March, 31, 0)} {
			r.equal("the period's end", r.decides(true, monthly)[0].Mark, end)
			r.setTime(end - 1)
			r.equal("wait", r.decides(false, monthly)[0].Wait, 1)
			r.setTime(end)
		}
	}},
	{"the day on which clocks go forward has 23 hours", func(r *rig) {
		berlin, err := time.LoadLocation("Europe/Berlin")
		r.must(err)
		r.setTime(date(2027, time.March, 27, 23))
		r.equal("reset", r.passes(quota(1, "day", berlin), 1).Reset, 23*hour)
	}},
	{"a running period keeps its end", func(r *rig) {
		monthly := charge(quota(5, "month", time.UTC), alice, 1)
		end := r.decides(true, monthly)[0].Mark
		monthly.Anchor = date(2026, time.June, 10, 0)
		r.equal("the period's end", r.decides(true, monthly)[0].Mark, end)
		r.setTime(end)
		r.equal("the next period's end", r.decides(true, monthly)[0].Mark, date(2027, time.February, 10, 0))
	}},
	{"a recorded total raises a quota and never lowers it", func(r *rig) {
		rule := quota(10, "month", time.UTC)
		end := date(2027, time.January, 20, 0)
		r.raise(count.Total{RuleID: rule.ID, Owner: alice, End: end, Used: 7}, count.Total{RuleID: rule.ID, Owner: bob, End: origin, Used: 7})
		r.equal("the period's end", r.uses(rule, alice, 7).Mark, end)
		r.uses(rule, bob, 0)
		r.passes(rule, 2)
		r.raise(count.Total{RuleID: rule.ID, Owner: alice, End: end, Used: 8})
		r.uses(rule, alice, 9)
	}},
	{"many totals are raised in one call", func(r *rig) {
		rule := quota(1000, "month", time.UTC)
		totals := make([]count.Total, 300)
		for i := range totals {
			totals[i] = count.Total{RuleID: rule.ID, Owner: count.Owner{Kind: count.Account, Name: string(rune(i))}, End: origin + day, Used: int64(i)}
		}
		r.raise(totals...)
		for _, total := range totals {
			r.uses(rule, total.Owner, total.Used)
		}
	}},
	{"a reset clears one owner but not its permits", func(r *rig) {
		for _, rule := range append(timed(50), concurrency(50)) {
			for i := range int64(20) {
				r.at(i)
				r.decides(true, charge(rule, alice, 1), charge(rule, bob, 1))
			}
		}
		r.must(r.backend.Reset(alice, 1))
		for _, rule := range timed(50) {
			r.uses(rule, alice, 0)
			r.uses(rule, bob, 20)
			r.admits(50, 51, charge(rule, alice, 1))
		}
		r.uses(concurrency(50), alice, 20)
	}},
	{"a reset applies once, and outranks older totals", func(r *rig) {
		const generation = 1<<62 + 1 // a double would not tell it from its neighbours
		rule := quota(10, "month", time.UTC)
		r.must(r.backend.Reset(alice, generation))
		end := r.passes(rule, 2).Mark
		r.at(count.ResetMemory.Microseconds() - 1)
		r.must(r.open().Reset(alice, generation))
		r.must(r.backend.Reset(alice, generation-2))
		r.raise(count.Total{RuleID: rule.ID, Owner: alice, End: end, Used: 9, Generation: generation - 1})
		r.uses(rule, alice, 2)
		r.raise(count.Total{RuleID: rule.ID, Owner: alice, End: end, Used: 4, Generation: generation})
		r.uses(rule, alice, 4)
		r.must(r.backend.Reset(alice, generation+1))
		r.uses(rule, alice, 0)
	}},
}

func (r *rig) raise(totals ...count.Total) {
	r.Helper()
	r.must(r.backend.Raise(totals))
}
