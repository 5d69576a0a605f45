package counttest

import "github.com/ratelimit/ratelimit/internal/count"

var algorithmCases = []testCase{
	{"a bucket refills up to its limit", func(r *rig) {
		rule := bucket(7, 3, 10*second)
		r.passes(rule, 5)
		r.equal("use", r.refuses(rule, 3, 3_333_334).Used, 5)
		r.at(10 * second)
		r.uses(rule, alice, 2)
		r.at(20 * second)
		r.uses(rule, alice, 0)
	}},
	{"a bucket's wait covers the whole cost", func(r *rig) {
		rule := bucket(3, 1, 20*second)
		r.passes(rule, 2)
		r.refuses(rule, 3, 40*second)
	}},
	{"a bucket's wait counts what has refilled", func(r *rig) {
		rule := bucket(4, 1, second)
		r.passes(rule, 4)
		r.at(200 * ms)
		r.refuses(rule, 1, 800*ms)
		r.equal("reset", r.refuses(rule, 3, 2800*ms).Reset, 3800*ms)
	}},
	{"a bucket loses nothing to rounding", func(r *rig) {
		rule := bucket(10, 10, 100*second)
		r.passes(rule, 10)
		r.at(97 * second)
		r.passes(rule, 9)
		r.refuses(rule, 1, 3*second)
		r.at(100 * second)
		r.passes(rule, 1)
		r.refuses(rule, 1, 10*second)
	}},
	{"segments come back one by one", func(r *rig) {
		rule := segmented(10, 10*minute, 2)
		r.equal("use", r.passes(rule, 3).Used, 3)
		r.at(5 * minute)
		r.equal("use", r.passes(rule, 3).Used, 6)
		r.at(10*minute - 1)
		r.uses(rule, alice, 6)
		r.at(10 * minute)
		r.uses(rule, alice, 3)
	}},
	{"segments count from the first charge", func(r *rig) {
		rule := segmented(1, 20*second, 4)
		r.passes(rule, 1)
		r.at(2 * second)
		r.refuses(rule, 1, 18*second)
	}},
	{"an exact window has no edge to burst over", func(r *rig) {
		rule := exact(10, minute)
		r.passes(rule, 1)
		r.at(59 * second)
		r.admits(9, 9, charge(rule, alice, 1))
		r.at(61 * second)
		r.admits(1, 10, charge(rule, alice, 1))
	}},
	{"a long exact window frees each unit on time", func(r *rig) {
		const limit = 100
		rule := exact(limit, limit*second)
		for i := range int64(4 * limit) {
			r.at(i * second)
			r.equal("use", r.passes(rule, 1).Used, min(i+1, limit))
			if i >= limit {
				r.refuses(rule, 1+i%limit, (1+i%limit)*second)
			}
		}
	}},
	{"a fixed window opens with its first charge", func(r *rig) {
		rule := fixed(10, minute)
		r.passes(rule, 10)
		r.at(20_400 * ms)
		r.refuses(rule, 1, 39_600*ms)
		r.at(60_400 * ms)
		r.equal("reset", r.passes(rule, 1).Reset, minute)
	}},
	{"a refused cost spends nothing", func(r *rig) {
		for _, rule := range timed(10) {
			r.passes(rule, 8)
			r.decides(false, charge(rule, alice, 5))
			r.equal("use", r.passes(rule, 1).Used, 9)
		}
	}},
	{"a cost above the limit never fits", func(r *rig) {
		for _, rule := range timed(5) {
			r.refuses(rule, 6, count.Never)
			r.refuses(rule, count.MaxCost, count.Never)
			r.uses(rule, alice, 0)
		}
	}},
	{"a limit of zero refuses all but cost zero", func(r *rig) {
		for _, rule := range append(timed(0), concurrency(0)) {
			r.refuses(rule, 1, count.Never)
			r.passes(rule, 0)
		}
	}},
	{"a bucket credits a repeated interval once", func(r *rig) {
		rule := bucket(3, 10, second)
		r.passes(rule, 2)
		r.at(-100 * ms)
		r.passes(rule, 1)
		r.refuses(rule, 1, 200*ms)
		r.at(0)
		r.refuses(rule, 1, 100*ms)
		r.at(100 * ms)
		r.admits(1, 3, charge(rule, alice, 1))
	}},
	{"a clock that steps back frees nothing early", func(r *rig) {
		for _, rule := range []*count.Rule{exact(2, minute), segmented(2, minute, 4), fixed(2, minute)} {
			r.at(0)
			r.passes(rule, 1)
			r.at(-10 * second)
			r.passes(rule, 1)
			r.at(55 * second)
			r.refuses(rule, 1, 5*second)
			r.uses(rule, alice, 2)
			alone := *rule
			alone.Limit = 1
			r.refuses(&alone, 1, 5*second)
		}
	}},
	{"permits are held until they are given back", func(r *rig) {
		rule := concurrency(2)
		first, second := r.passes(rule, 1), r.passes(rule, 1)
		r.equal("reset", r.refuses(rule, 1, 0).Reset, 0)
		r.equal("use", r.adjust(first, -1).Used, 1)
		third := r.passes(rule, 1)
		r.refuses(rule, 1, 0)
		r.adjust(second, -1)
		r.adjust(third, -1)
		r.uses(rule, alice, 0)
	}},
}
