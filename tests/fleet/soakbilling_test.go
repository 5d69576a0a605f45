package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// A meteredLimit is a quota of the metered plan. It has the name of its meter.
type meteredLimit struct {
	name                string
	perSeat, maxOverage int64
	// topUp is the size of one credit.
	topUp int64
	// overruns is set if some requests use more than their estimate. Without
	// that, only a fault can explain any excess.
	overruns bool
}

var meteredLimits = []meteredLimit{
	{name: "input", perSeat: 1000, maxOverage: 1500, topUp: 900},
	{name: "output", perSeat: 1300, maxOverage: 2000, topUp: 1100, overruns: true},
}

// observerCatalog has the quotas of both plans in one tier. A counter belongs to no tier,
// so that shows them all.
var observerCatalog = func() string {
	text := "default_tier: pro\ntiers:\n  pro:\n    limits:\n"
	for _, l := range meteredLimits {
		text += fmt.Sprintf(`      - {name: %[1]s, algorithm: quota, unit: "meter:%[1]s", limit: %[2]d, per_seat: true, max_overage: %[3]d,
         period: year, timezone: %[4]s, by: account, refund: [404]}
`, l.name, l.perSeat, l.maxOverage, yearZone)
	}
	return text + "      - {name: yearly, algorithm: quota, limit: 1000000000, period: year, timezone: " + yearZone + "}\n"
}()

// addMeteredPlan stores the tier "pro", which is the first use of a field that the first release lacks.
func (s *soak) addMeteredPlan() {
	catalog, err := tiers.Parse([]byte(observerCatalog))
	check(s.t, err)
	pro := tiers.Tier{Limits: catalog.Tiers["pro"].Limits[:len(meteredLimits)]}
	_, err = s.store.Put(s.t.Context(), gormstore.Item{Key: gormstore.Key{Kind: gormstore.KindTier, Name: "pro"}, Tier: pro})
	check(s.t, err)
}

// setSeats puts a subscriber on the metered plan with so many seats, and with their own caps on overage.
func (s *soak) setSeats(ctx context.Context, sub *subscriber, seats int64) bool {
	patch := gormstore.Patch{Tier: new("pro"), Seats: &seats}
	for _, m := range sub.meters {
		maxOverage := m.maxOverage
		if sub.hasOwnCap {
			maxOverage /= 2
			patch.Extras = append(patch.Extras, tiers.Extra{Name: m.name, MaxOverage: &maxOverage})
		}
		m.order(func(h *holding) { h.allowance, h.maxOverage = seats*m.perSeat, maxOverage })
	}
	return s.deliver(ctx, func() error { return s.store.SetOverride(ctx, sub.customer, patch) }) && s.awaitInForce(ctx, sub)
}

// topUp buys a credit for each meter. Those of every other subscriber are delivered twice at once.
func (s *soak) topUp(ctx context.Context, sub *subscriber, order string) bool {
	for _, m := range sub.meters {
		m.order(func(h *holding) { h.credits += m.topUp })
		s.count(eventTopUp)
	}
	var twin sync.WaitGroup
	if sub.number%2 == 0 {
		twin.Go(func() { s.repeatTopUp(ctx, sub, order) })
	}
	delivered := s.deliverCredits(ctx, sub, order)
	twin.Wait()
	return delivered && s.awaitInForce(ctx, sub)
}

// repeatTopUp delivers an order's credits again, which must change nothing.
func (s *soak) repeatTopUp(ctx context.Context, sub *subscriber, order string) {
	if s.deliverCredits(ctx, sub, order) {
		for range sub.meters {
			s.count(eventRepeatedTopUp)
		}
	}
}

func (s *soak) deliverCredits(ctx context.Context, sub *subscriber, order string) bool {
	for _, m := range sub.meters {
		credit := gormstore.Credit{ID: order + "-" + m.name, Limit: m.name, Amount: m.topUp}
		if !s.deliver(ctx, func() error { return s.store.AddCredits(ctx, sub.customer, credit) }) {
			return false
		}
	}
	return true
}

// deliver repeats a write until it succeeds, as a billing system does while the database is away.
func (s *soak) deliver(ctx context.Context, write func() error) bool {
	var failed error
	delivered := s.await(ctx, "a purchase", func() bool {
		err := write()
		failed = cmp.Or(err, failed)
		return err == nil || errors.Is(err, gormstore.ErrConflict)
	})
	if ctx.Err() == nil && (!delivered || errors.Is(failed, gormstore.ErrConflict)) {
		s.t.Errorf("a purchase failed: %v", failed)
		return false
	}
	if failed != nil {
		s.count(eventRetriedPurchase)
	}
	return delivered
}

// awaitInForce waits until every instance shows all that a subscriber has ordered.
func (s *soak) awaitInForce(ctx context.Context, sub *subscriber) bool {
	for i := range s.fleet {
		if !s.await(ctx, fmt.Sprintf("instance %d showing what %s bought", i, sub.customer.Account), func() bool {
			in := s.fleet[i].Load()
			if in == nil {
				return false
			}
			shown := s.lookUp(in, sub)
			return !slices.ContainsFunc(sub.meters, func(m *meter) bool {
				p := shown[m.name].Parts
				return holding{p.Allowance, p.FromCredits + p.CreditsLeft, p.MaxOverage} != m.ordered()
			})
		}) {
			return false
		}
	}
	for _, m := range sub.meters {
		m.confirm(time.Now())
	}
	return true
}

// lookUp returns what an instance's usage answer says of each limit. It is empty if the instance has gone.
func (s *soak) lookUp(in *instance, sub *subscriber) map[string]limitUsage {
	status, body := in.open(s.t.Context(), "/usage", sub.member(0))
	defer body.Close()
	var answer usage
	if err := json.NewDecoder(body).Decode(&answer); (err != nil || status != http.StatusOK) && !in.doomed.Load() {
		s.t.Errorf("GET /usage: got %d (%v)", status, err)
	}
	shown := map[string]limitUsage{}
	for _, l := range answer.Limits {
		shown[l.Name] = l
	}
	return shown
}
