package counttest

import (
	"strings"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	maxLimit  = count.MaxCost - 1
	maxWindow = 3650 * day
)

var extremeCases = []testCase{
	{"the largest limit is exact to the unit", func(r *rig) {
		for _, rule := range timed(maxLimit) {
			r.passes(rule, maxLimit-1)
			r.decides(false, charge(rule, alice, 2))
			r.equal("use", r.passes(rule, 1).Used, maxLimit)
		}
	}},
	{"the largest bucket is exact to the microsecond", func(r *rig) {
		rule := bucket(maxLimit, maxLimit-1, maxWindow)
		r.equal("reset", r.passes(rule, maxLimit).Reset, maxWindow+316)
		r.at(maxWindow - 1)
		r.refuses(rule, maxLimit-1, 1)
		r.at(maxWindow)
		r.passes(rule, maxLimit-1)
		r.refuses(rule, 1, 316)
	}},
	{"products beyond a double are not rounded", func(r *rig) {
		// Each bucket fills in exactly its window, which any rounding would miss.
		for i := range int64(30) {
			amount, window := maxLimit-i*9_999_999_967, maxWindow-i*999_999_999_989
			rule := bucket(amount, amount, window)
			r.equal("reset", r.passes(rule, amount).Reset, window)
			r.refuses(rule, amount, window)
		}
	}},
	{"the longest windows end on time", func(r *rig) {
		rules := []*count.Rule{fixed(1, maxWindow), exact(1, maxWindow), segmented(1, maxWindow, 7), bucket(1, 1, maxWindow)}
		for _, rule := range rules {
			r.passes(rule, 1)
		}
		r.at(maxWindow - 1)
		for _, rule := range rules {
			r.refuses(rule, 1, 1)
		}
		r.at(maxWindow)
		for _, rule := range rules {
			r.passes(rule, 1)
		}
	}},
	{"a wait of ages saturates", func(r *rig) {
		rule := bucket(maxLimit, 1, maxWindow)
		r.passes(rule, maxLimit)
		r.at(day)
		r.refuses(rule, maxLimit, count.MaxWait-day)
	}},
	{"use saturates and never wraps", func(r *rig) {
		var request []count.Charge
		for _, rule := range timed(10) {
			request = append(request, charge(rule, alice, count.MaxCost))
		}
		for i := range int64(1200) {
			r.at(i)
			r.must(r.backend.Adjust(r.op(request...)))
		}
		for _, rule := range timed(10) {
			r.uses(rule, alice, count.MaxUsed)
		}
	}},
	{"a window that never empties stays exact", func(r *rig) {
		rule := segmented(maxLimit, 2*second, 2)
		for i := range int64(2400) {
			r.at(i * second)
			r.equal("use", r.passes(rule, maxLimit/2).Used, min(i+1, 2)*maxLimit/2)
		}
	}},
	{"no two owners share a counter", func(r *rig) {
		long := strings.Repeat("x", 100_000)
		names := []string{
			"", " ", "a", "A", "a ", "a\x00", "\x00", "\xff\xfe", "é", "e\u0301", "{", "}", "{}", "}{", "{a}", "a}:probe",
			"a\r\nb", "s:a", "#a", "*", long[:64], long[:65], long, long + "y",
		}
		var owners []count.Owner
		for _, name := range names {
			for _, kind := range []count.OwnerKind{count.Subject, count.Account, count.Address, count.Agent, count.AppKey, count.Everyone} {
				owners = append(owners, count.Owner{Kind: kind, Name: name})
			}
		}
		for _, allowed := range []bool{true, false} {
			for _, owner := range owners {
				r.decides(allowed, charge(fixed(1, hour), owner, 1), charge(exact(1, hour), owner, 1), charge(concurrency(1), owner, 1))
			}
		}
	}},
	{"an owner may have many counters", func(r *rig) {
		var request []count.Charge
		for i := range int64(60) {
			request = append(request, charge(bucket(2, 1, hour+i), alice, 1), charge(exact(2, hour+i), alice, 1))
		}
		r.admits(2, 3, request...)
	}},
}
