package counttest

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

var adjustmentCases = []testCase{
	{"a refund frees what was charged", func(r *rig) {
		for _, rule := range timed(10) {
			r.passes(rule, 3)
			spent := r.passes(rule, 7)
			r.equal("use", r.adjust(spent, -5).Used, 5)
			r.admits(5, 6, charge(rule, alice, 1))
		}
	}},
	{"a refund creates no allowance", func(r *rig) {
		for _, rule := range timed(10) {
			r.equal("use", r.adjust(r.passes(rule, 2), -count.MaxCost).Used, 0)
			r.admits(10, 11, charge(rule, alice, 1))
		}
	}},
	{"a refund does not go to a later window", func(r *rig) {
		rule := fixed(2, minute)
		r.passes(rule, 1)
		r.at(59 * second)
		late := r.passes(rule, 1)
		r.at(60 * second)
		r.admits(2, 2, charge(rule, alice, 1))
		r.at(61 * second)
		r.adjust(late, -1)
		r.refuses(rule, 1, 59*second)
	}},
	{"a refund does not go to a later segment or period", func(r *rig) {
		for i, rule := range timed(2) {
			r.at(int64(i) * day)
			old := r.passes(rule, 2)
			r.at(int64(i+1) * day)
			r.passes(rule, 2)
			r.equal("use", r.adjust(old, -2).Used, 2)
		}
	}},
	{"a bucket returns only what has not refilled", func(r *rig) {
		rule := bucket(10, 1, second)
		old := r.passes(rule, 4)
		r.at(3 * second)
		r.passes(rule, 9)
		r.equal("use", r.adjust(old, -4).Used, 9)
	}},
	{"a refund from deep in a long window keeps the others' times", func(r *rig) {
		rule := exact(100, hour)
		var spent []count.Charge
		for i := range int64(50) {
			r.at(i * second)
			spent = append(spent, r.passes(rule, 2))
		}
		r.adjust(spent[0], -2)
		r.adjust(spent[2], -1)
		r.equal("reset", r.adjust(spent[49], -2).Reset, hour-second)
		r.uses(rule, alice, 95)
		r.refuses(rule, 5+2, hour-48*second)
		r.refuses(rule, 5+3, hour-47*second)
		r.refuses(rule, 5+4, hour-46*second)
		r.refuses(rule, 100, hour-second)
	}},
	{"an emptied window keeps its end", func(r *rig) {
		rule := fixed(2, minute)
		r.adjust(r.passes(rule, 1), -1)
		r.at(20 * second)
		r.equal("reset", r.passes(rule, 1).Reset, 40*second)
	}},
	{"a higher real cost is charged past the limit and waited off", func(r *rig) {
		for _, rule := range timed(10) {
			r.equal("use", r.adjust(r.passes(rule, 1), 24).Used, 25)
			r.decides(false, charge(rule, alice, 1))
			r.passes(rule, 0)
		}
		r.refuses(bucket(10, 1, hour), 1, 16*hour)
	}},
	{"one adjustment settles several owners and frees a permit", func(r *rig) {
		tokens, permits := quota(100, "month", time.UTC), concurrency(1)
		op := r.take(charge(tokens, acme, 50), charge(permits, alice, 1), charge(tokens, alice, 50))
		op.Charges[0].Cost, op.Charges[1].Cost, op.Charges[2].Cost = -20, -1, 5
		r.must(r.backend.Adjust(op))
		r.uses(tokens, acme, 30)
		r.uses(permits, alice, 0)
		r.uses(tokens, alice, 55)
	}},
}
