package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/store/gormstore"
)

// What a run counts of the metered plan. A "meter" is one subscriber's.
const (
	eventTopUp           = "credits bought"
	eventRepeatedTopUp   = "credits delivered again under the same ID"
	eventRetriedPurchase = "purchases repeated after an error"
	eventSeat            = "seats added after a refusal"
	eventRightRefusal    = "refusals held to the clients' count"
	eventCreditsLeft     = "meters that ended with credits left"
	eventAllStates       = "meters that went through allowance, credits and overage into refusal"
	eventExactCap        = "meters that met their cap to the unit, where nothing could have explained an excess"
	eventSettledExcess   = "meters with excess from settlements alone"
	eventFaultExcess     = "meters with excess that only a fault explains"
	eventFaultIn         = "meters that a fault met in "
)

var (
	eventsOfEveryRun = []string{eventTopUp, eventRepeatedTopUp, eventSeat, eventRightRefusal, eventCreditsLeft, eventAllStates, eventExactCap}
	// eventsOfALongRun need every fault, or more subscribers than a minute brings.
	eventsOfALongRun = []string{
		eventRetriedPurchase, eventSettledExcess, eventFaultExcess,
		eventFaultIn + "allowance", eventFaultIn + "credits", eventFaultIn + "overage", eventFaultIn + "refusal",
	}
)

// countStates notes how far the active subscribers are as a fault begins.
func (s *soak) countStates() {
	for _, sub := range s.listSubscribers() {
		for _, m := range sub.meters {
			switch h, used := m.ordered(), m.counted(); {
			case sub.left.Load() || used == 0:
			case used < h.allowance:
				s.count(eventFaultIn + "allowance")
			case used < h.allowance+h.credits:
				s.count(eventFaultIn + "credits")
			case used < h.total():
				s.count(eventFaultIn + "overage")
			default:
				s.count(eventFaultIn + "refusal")
			}
		}
	}
}

// checkRemaining compares what each instance offers a subscriber with what they have bought and not used.
func (s *soak) checkRemaining(after string) {
	for _, sub := range s.listSubscribers() {
		for i := range s.fleet {
			// There are many who have left, so one instance is asked about each of those.
			if !sub.left.Load() || i == sub.number%soakInstances {
				s.checkRemainingOn(i, sub, after)
			}
		}
	}
}

func (s *soak) checkRemainingOn(i int, sub *subscriber, after string) {
	sub.meters[0].requests.Lock()
	defer sub.meters[0].requests.Unlock()
	asked := time.Now()
	shown := s.lookUp(s.fleet[i].Load(), sub)
	for _, m := range sub.meters {
		// Excess uses up nothing that is bought later. The end of the run judges its size.
		l, atLeast := shown[m.name], m.surelyBought(asked)
		bought := l.Remaining + m.counted() - l.Parts.Excess
		if atLeast > 0 && (bought < atLeast || bought > m.ordered().total()) {
			s.t.Errorf("after %s, instance %d shows %v as %+v; the clients counted %d of %+v", after, i, &m.bill, l, m.counted(), m.ordered())
		}
	}
}

// checkUsageAnswers waits, once the load has stopped, for every instance to show each meter's true parts.
func (s *soak) checkUsageAnswers() {
	for _, sub := range s.subscribers {
		for i := range s.fleet {
			var wrong string
			if !s.await(s.t.Context(), "a true usage answer", func() bool {
				shown := s.lookUp(s.fleet[i].Load(), sub)
				return !slices.ContainsFunc(sub.meters, func(m *meter) bool {
					want := m.usageAnswer()
					wrong = fmt.Sprintf("instance %d shows %v as %+v, want %+v", i, &m.bill, shown[m.name], want)
					return shown[m.name] != want
				})
			}) {
				s.t.Error(wrong)
				return
			}
		}
	}
}

// usageAnswer returns what a subscriber who has left should be shown.
func (m *meter) usageAnswer() limitUsage {
	h, used := m.latest, m.latest.split(m.owed)
	return limitUsage{Name: m.name, Used: m.owed, Remaining: max(0, h.total()-m.owed), Parts: parts{
		Allowance: h.allowance, CreditsLeft: h.credits - used.credits, MaxOverage: h.maxOverage,
		FromAllowance: used.allowance, FromCredits: used.credits, Overage: used.overage, Excess: used.excess,
	}}
}

// planTotals add up one meter's figures over all subscribers.
type planTotals struct {
	split
	granted, balance, bySettlements, byFaults int64
}

// checkSubscribers holds the record and the credits to the clients' count, once every instance has closed.
func (s *soak) checkSubscribers() {
	for i, l := range meteredLimits {
		var bills []*bill
		var sum planTotals
		for _, sub := range s.subscribers {
			m := sub.meters[i]
			bills = append(bills, &m.bill)
			s.checkSplit(m, &sum)
			s.checkCredits(m, &sum)
			s.checkExcess(m, &sum)
		}
		s.checkBills(l.name, bills)
		s.t.Logf("%s: %d allowance + %d credits + %d overage + %d excess; settlements could explain an excess of %d, and faults %d",
			l.name, sum.allowance, sum.credits, sum.overage, sum.excess, sum.bySettlements, sum.byFaults)
		s.t.Logf("%s: %d credits granted, %d spent and %d left", l.name, sum.granted, sum.credits, sum.balance)
	}
	for _, sub := range s.subscribers {
		s.checkRefusals(sub)
	}
}

// checkSplit compares the record's parts with the only right ones. A subscriber either bought
// everything before their first request or has used it all, so the order of events does not matter.
func (s *soak) checkSplit(m *meter, sum *planTotals) {
	row, err := s.record(&m.bill)
	check(s.t, err)
	got := split{row.Used - row.FromCredits - row.Overage - row.Excess, row.FromCredits, row.Overage, row.Excess}
	if want := m.latest.split(m.owed); got != want || row.Tier != "pro" {
		s.t.Errorf("%v is recorded as %+v under %q; the clients counted %+v of %+v", &m.bill, got, row.Tier, want, m.latest)
	}
	sum.split = split{sum.allowance + got.allowance, sum.credits + got.credits, sum.overage + got.overage, sum.excess + got.excess}
	full := got.allowance > 0 && got.credits > 0 && got.overage == m.latest.maxOverage
	if full && slices.ContainsFunc(m.calls, func(c call) bool { return c.refused && c.alone && c.estimate <= 1 }) {
		s.count(eventAllStates)
	}
}

// checkCredits finds each credit stored once, and spent or left to the unit.
func (s *soak) checkCredits(m *meter, sum *planTotals) {
	credits, _, err := s.store.Credits(s.t.Context(), gormstore.CreditQuery{Customer: m.customer, Limit: m.name})
	check(s.t, err)
	var spent, left int64
	for _, c := range credits {
		if c.Spent < 0 || c.Left < 0 || c.Spent+c.Left != m.topUp {
			s.t.Errorf("%v has a credit of %d with %d spent and %d left", &m.bill, m.topUp, c.Spent, c.Left)
		}
		spent, left = spent+c.Spent, left+c.Left
	}
	if want := m.latest.split(m.owed).credits; spent != want || spent+left != m.latest.credits {
		s.t.Errorf("%v has %d credits spent and %d left; the clients bought %d and used %d", &m.bill, spent, left, m.latest.credits, want)
	}
	if sum.granted, sum.balance = sum.granted+m.latest.credits, sum.balance+left; left > 0 {
		s.count(eventCreditsLeft)
	}
}

func (s *soak) checkExcess(m *meter, sum *planTotals) {
	excess := m.latest.split(m.owed).excess
	bySettlements, byFaults := m.explainedExcess(&s.history)
	sum.bySettlements, sum.byFaults = sum.bySettlements+bySettlements, sum.byFaults+byFaults
	switch {
	case excess > bySettlements+byFaults:
		s.t.Errorf("%v has an excess of %d; settlements explain %d and faults %d\n%s", &m.bill, excess, bySettlements, byFaults, m.trace())
	case excess > bySettlements:
		s.count(eventFaultExcess)
	case excess > 0 && byFaults == 0:
		s.count(eventSettledExcess)
	case m.owed == m.latest.total() && bySettlements+byFaults == 0:
		s.count(eventExactCap)
	}
}

// checkRefusals fails on a request that was refused although every meter that it named had room,
// unless a counter was still allowed to be too high.
func (s *soak) checkRefusals(sub *subscriber) {
	hadRoom := map[interval]bool{}
	for _, m := range sub.meters {
		for _, c := range m.calls {
			if c.refused && !s.history.mayRefuseEarly(c.interval) {
				onTheOthers, seen := hadRoom[c.interval]
				hadRoom[c.interval] = (onTheOthers || !seen) && m.hadRoomFor(c)
			}
		}
	}
	for request, wrong := range hadRoom {
		if s.count(eventRightRefusal); wrong {
			s.t.Errorf("%s was refused at %s, with room left and no fault to explain it", sub.customer.Account, request.from.Format(time.StampMilli))
		}
	}
}
