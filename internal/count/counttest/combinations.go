package counttest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

var combinationCases = []testCase{
	{"refusals by the minute leave the day alone", func(r *rig) {
		daily := quota(100, "day", time.UTC)
		r.admits(2, 10, charge(fixed(2, minute), alice, 1), charge(daily, alice, 1))
		r.uses(daily, alice, 2)
	}},
	{"the tighter limit changes over time", func(r *rig) {
		request := []count.Charge{charge(exact(3, minute), alice, 1), charge(fixed(5, day), alice, 1)}
		r.admits(3, 4, request...)
		r.at(61 * second)
		r.admits(2, 3, request...)
	}},
	{"a policy's refusal leaves the tier alone", func(r *rig) {
		tier, policy := fixed(10, minute), fixed(1, minute)
		policy.ID++
		r.admits(1, 2, charge(tier, alice, 1), charge(policy, alice, 1))
		r.uses(tier, alice, 1)
	}},
	{"a shared limit's refusal leaves no trace on the caller", func(r *rig) {
		shared := fixed(1, minute)
		r.decides(true, charge(shared, everyone, 1))
		request := []count.Charge{charge(shared, everyone, 1), charge(concurrency(5), alice, 1)}
		for _, rule := range timed(5) {
			request = append(request, charge(rule, alice, 2), charge(rule, acme, 2))
		}
		for _, c := range r.decides(false, request...)[1:] {
			if !c.Fits || c.Used != 0 {
				r.Fatalf("kind %d of %v reports %+v, want it to fit and be unused", c.Rule.Kind, c.Owner, c.Result)
			}
			r.uses(c.Rule, c.Owner, 0)
		}
		r.at(minute)
		r.equal("reset", r.passes(fixed(5, hour), 1).Reset, hour)
	}},
	{"a refusal reports on every limit", func(r *rig) {
		own, account, all := fixed(1, minute), fixed(1, hour), fixed(9, day)
		request := []count.Charge{charge(all, everyone, 1), charge(account, acme, 1), charge(own, alice, 1)}
		r.decides(true, request...)
		want := []count.Result{{Fits: true, Used: 1, Reset: day}, {Used: 1, Wait: hour, Reset: hour}, {Used: 1, Wait: minute, Reset: minute}}
		for i, c := range r.decides(false, request...) {
			if c.Result != want[i] {
				r.Errorf("charge %d reports %+v, want %+v", i, c.Result, want[i])
			}
		}
	}},
	{"a shadow limit counts as if enforced, and refuses nothing", func(r *rig) {
		for _, owner := range []count.Owner{alice, everyone} {
			trial, enforced := shadow(fixed(2, minute)), fixed(3, hour)
			caller := count.Owner{Kind: count.Subject, Name: owner.Name}
			request := []count.Charge{charge(trial, owner, 1), charge(enforced, caller, 1)}
			r.admits(2, 2, request...)
			if c := r.decides(true, request...)[0]; c.Fits || c.Used != 2 || c.Wait != minute {
				r.Fatalf("the shadow limit reports %+v, want a refusal with 2 used", c.Result)
			}
			roomy := shadow(fixed(9, day))
			r.decides(false, charge(roomy, owner, 1), charge(enforced, caller, 1))
			r.uses(roomy, owner, 0)
		}
	}},
	{"a look spends nothing", func(r *rig) {
		for _, rule := range append(timed(2), concurrency(2)) {
			r.passes(rule, 1)
			for used := int64(1); used <= 2; used++ {
				op := r.op(charge(rule, alice, 1), charge(rule, acme, 1))
				op.Look = true
				r.must(r.backend.Take(op))
				if op.Allowed != (used == 1) || op.Charges[0].Used != used {
					r.Fatalf("kind %d with %d of 2 used: the look gave %+v", rule.Kind, used, op)
				}
				r.take(charge(rule, alice, 1))
			}
			r.uses(rule, acme, 0)
		}
	}},
	{"a request with no limits passes", func(r *rig) {
		r.decides(true)
		r.must(r.backend.Probe())
	}},
	{"racing instances admit exactly the limit", func(r *rig) {
		instances := []count.Backend{r.backend, r.open()}
		for _, rule := range append(timed(5), concurrency(5)) {
			r.equal("the number admitted", r.race(instances, func(int) []count.Charge {
				return []count.Charge{charge(rule, alice, 1)}
			}), 5)
		}
	}},
	{"racing callers are charged only for what passes", func(r *rig) {
		own, shared := bucket(100, 1, hour), exact(30, hour)
		caller := func(i int) count.Owner { return count.Owner{Kind: count.Subject, Name: string(rune('a' + i%20))} }
		r.equal("the number admitted", r.race([]count.Backend{r.backend, r.open()}, func(i int) []count.Charge {
			return []count.Charge{charge(shared, everyone, 1), charge(own, caller(i), 1)}
		}), 30)
		var used int64
		for i := range 20 {
			used += r.take(charge(own, caller(i), 0)).Charges[0].Used
		}
		r.equal("the callers' use", used, 30)
	}},
}

// race sends 200 requests at once, and returns how many passed.
func (r *rig) race(instances []count.Backend, request func(i int) []count.Charge) int64 {
	var passed atomic.Int64
	var requests sync.WaitGroup
	for i := range 200 {
		requests.Go(func() {
			op := r.op(request(i)...)
			if err := instances[i%len(instances)].Take(op); err != nil {
				r.Errorf("the store failed: %v", err)
			} else if op.Allowed {
				passed.Add(1)
			}
		})
	}
	requests.Wait()
	return passed.Load()
}
