package redisstore

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// This file has the requests whose owners may be on different servers, which no
// one script can decide.

// narrowFirst orders the kinds of owner by how many callers share a counter. A
// caller over its own limit then never touches a counter that others depend on.
const narrowFirst = string(count.Subject) + string(count.Agent) + string(count.Address) +
	string(count.AppKey) + string(count.Account) + string(count.Everyone)

// ownerCharges is a group of charges with one owner, which one script can decide.
type ownerCharges []*count.Charge

func hasOneOwner(charges []count.Charge) bool {
	for i := 1; i < len(charges); i++ {
		if charges[i].Owner != charges[0].Owner {
			return false
		}
	}
	return true
}

// appendByOwner appends the charges in their order, except that each owner's come together.
func appendByOwner(to []*count.Charge, charges []count.Charge) []*count.Charge {
	for i := range charges {
		at := len(to)
		for at > 0 && to[at-1].Owner != charges[i].Owner {
			at--
		}
		to = slices.Insert(to, cmp.Or(at, len(to)), &charges[i])
	}
	return to
}

// groupByOwner returns the charges in groups, with the narrowest owner first.
func groupByOwner(charges []count.Charge) []ownerCharges {
	sorted := make([]*count.Charge, len(charges))
	for i := range charges {
		sorted[i] = &charges[i]
	}
	slices.SortStableFunc(sorted, func(a, b *count.Charge) int {
		return cmp.Or(
			strings.IndexByte(narrowFirst, byte(a.Owner.Kind))-strings.IndexByte(narrowFirst, byte(b.Owner.Kind)),
			strings.Compare(a.Owner.Name, b.Owner.Name))
	})
	groups := make([]ownerCharges, 0, len(sorted))
	for len(sorted) > 0 {
		n := 1
		for n < len(sorted) && sorted[n].Owner == sorted[0].Owner {
			n++
		}
		groups, sorted = append(groups, sorted[:n]), sorted[n:]
	}
	return groups
}

// applyAtOnce sends every group without waiting for another, and returns the
// first one's server time.
func (b *backend) applyAtOnce(a action, groups []ownerCharges, deadline time.Time) (now int64, err error) {
	calls := make([]*call, 0, 4)
	for _, g := range groups {
		c := b.newCall(deadline)
		c.charges = append(c.charges, g...)
		b.startCharges(c, a, len(groups) == 1)
		calls = append(calls, c)
	}
	for _, c := range calls {
		serverTime, failure := b.finishCharges(c, a)
		now, err = cmp.Or(now, serverTime), cmp.Or(err, failure)
	}
	return now, err
}

// takeInTurn spends one group after another. If one refuses or fails, it gives back
// what the earlier ones spent. It returns the first group's server time.
func (b *backend) takeInTurn(groups []ownerCharges, deadline time.Time) (int64, error) {
	var now int64
	for i, g := range groups {
		serverTime, err := b.applyAtOnce(actionTake, groups[i:i+1], deadline)
		if err != nil {
			b.undo(groups[:i])
			return 0, err
		}
		now = cmp.Or(now, serverTime)
		if slices.ContainsFunc(g, func(c *count.Charge) bool { return !passes(c) }) {
			b.completeRefusal(groups[:i], groups[i+1:], now, deadline)
			break
		}
	}
	return now, nil
}

// completeRefusal makes every result of a refused request say what one script would
// have said. It gives back the groups that were spent, and looks at those that were
// not reached. The refusal stands if that fails, and the results are then estimates.
func (b *backend) completeRefusal(spent, rest []ownerCharges, now int64, deadline time.Time) {
	given, undone := b.undo(spent)
	// Until Redis says otherwise, the counters that were not reached count as unused.
	for _, g := range rest {
		for _, c := range g {
			var unused count.State
			unused.Check(c, now)
			unused.Report(c, now)
		}
	}
	_, _ = b.applyAtOnce(actionLook, rest, deadline)
	if len(given) == 0 {
		return
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	var after []count.Charge
	select {
	case after = <-undone:
	case <-timer.C:
	}
	for i, c := range given {
		c.Used -= c.Cost
		if after != nil {
			c.Result = after[i].Result
		} else if c.Rule.Kind != count.Quota {
			c.Mark = 0
		}
	}
}

// undo starts giving back the groups' spent charges, and returns those charges. It
// works in the background, on copies and with a deadline of its own, because the
// request's may be over. The channel yields the copies with their new results, or
// nil after a failure.
func (b *backend) undo(groups []ownerCharges) ([]*count.Charge, <-chan []count.Charge) {
	var given []*count.Charge
	var copies []count.Charge
	for _, c := range slices.Concat(groups...) {
		if c.Fits && c.Cost > 0 {
			given, copies = append(given, c), append(copies, *c)
			copies[len(copies)-1].Cost = -c.Cost
		}
	}
	if len(given) == 0 {
		return nil, nil
	}
	undone := make(chan []count.Charge, 1)
	b.tasks.start(func() {
		defer close(undone)
		if _, err := b.applyAtOnce(actionUndo, groupByOwner(copies), time.Now().Add(b.timeout)); err == nil {
			undone <- copies
		}
	})
	return given, undone
}
