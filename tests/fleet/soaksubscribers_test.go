package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/tiers"
)

const (
	signUpEvery = 2 * time.Second
	// members is how many callers of one account send requests at once.
	members = 2
	// fullSize is the largest estimate of a meter.
	fullSize = 64
	// longestLife is several times what a subscriber needs, so one who takes longer is being refused wrongly.
	longestLife = 90 * time.Second
)

// A subscriber is an account on the metered plan. Those with even numbers also use
// the first instance, which is killed now and then.
type subscriber struct {
	number    int
	customer  tiers.Customer
	hasOwnCap bool
	meters    []*meter
	// left is set once the subscriber sends no more requests.
	left atomic.Bool
}

func newSubscriber(number int) *subscriber {
	sub := &subscriber{number: number, customer: tiers.Customer{Account: fmt.Sprint("account-", number)}, hasOwnCap: number%7 < 2}
	requests := new(sync.RWMutex)
	for _, l := range meteredLimits {
		sub.meters = append(sub.meters, &meter{
			meteredLimit: l, bill: bill{customer: sub.customer, subject: sub.member(0), limit: l.name, requests: requests},
		})
	}
	return sub
}

func (sub *subscriber) member(i int) string { return fmt.Sprint(sub.customer.Account, "/member-", i) }

func (s *soak) listSubscribers() []*subscriber {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.subscribers)
}

// meters returns those of all subscribers.
func (s *soak) meters() (all []*meter) {
	for _, sub := range s.listSubscribers() {
		all = append(all, sub.meters...)
	}
	return all
}

// sell signs subscribers up at a steady rate, so that each fault meets some in every state.
// Once sales have closed, it returns when the last of them has left.
func (s *soak) sell(ctx context.Context, closed <-chan struct{}) {
	var lives sync.WaitGroup
	defer lives.Wait()
	for number := 0; ; number++ {
		sub := newSubscriber(number)
		s.mu.Lock()
		s.subscribers = append(s.subscribers, sub)
		s.mu.Unlock()
		lives.Go(func() {
			defer sub.left.Store(true)
			life, cancel := context.WithTimeout(ctx, longestLife)
			defer cancel()
			if s.live(life, sub); errors.Is(life.Err(), context.DeadlineExceeded) {
				s.t.Errorf("%s could not use what they had bought within %v", sub.customer.Account, longestLife)
				for _, m := range sub.meters {
					s.t.Logf("%v:\n%s", &m.bill, m.trace())
				}
			}
		})
		select {
		case <-time.After(signUpEvery):
		case <-closed:
			return
		case <-ctx.Done():
			return
		}
	}
}

// live plays a subscriber's life. They buy seats and credits, and most top up on the way,
// use everything until they are refused, buy more, and use that up too.
func (s *soak) live(ctx context.Context, sub *subscriber) {
	random, seats := rand.New(rand.NewPCG(uint64(sub.number), 4)), int64(1+sub.number%3)
	if !s.setSeats(ctx, sub, seats) || !s.topUp(ctx, sub, "first") {
		return
	}
	if sub.number%5 == 1 {
		s.useSome(ctx, sub, sub.number/5%3)
		s.repeatTopUp(ctx, sub, "first")
		return
	}
	var billing sync.WaitGroup
	pause := time.Duration(random.IntN(12_000)) * time.Millisecond
	billing.Go(func() {
		time.Sleep(pause)
		s.topUp(ctx, sub, "second")
	})
	s.useAll(ctx, sub)
	billing.Wait()
	s.useAll(ctx, sub)

	s.repeatTopUp(ctx, sub, "first") // it is spent by now
	if random.IntN(2) == 0 {
		s.topUp(ctx, sub, "third")
	} else if s.setSeats(ctx, sub, seats+1) {
		s.count(eventSeat)
	}
	s.useAll(ctx, sub)
}

// useSome sends requests until the first meter is half-way through a part: 0 is the allowance, 1 credits and 2 overage.
func (s *soak) useSome(ctx context.Context, sub *subscriber, part int) {
	first := sub.meters[0]
	h := first.ordered()
	enough := []int64{h.allowance / 2, h.allowance + h.credits/2, h.total() - h.maxOverage/2}[part]
	sub.eachMember(func(subject string, random *rand.Rand) {
		for ctx.Err() == nil && first.counted() < enough {
			s.complete(sub, subject, random, sub.meters, fullSize)
		}
	})
}

// useAll sends requests until the record shows nothing left on either meter. After a
// refusal they get smaller, down to one unit, so that each cap is met exactly.
func (s *soak) useAll(ctx context.Context, sub *subscriber) {
	for ctx.Err() == nil && slices.ContainsFunc(sub.meters, s.hasSomeLeft) {
		sub.eachMember(func(subject string, random *rand.Rand) {
			for status := 0; ctx.Err() == nil && status != http.StatusTooManyRequests; {
				status = s.complete(sub, subject, random, sub.meters, fullSize)
			}
			for _, m := range sub.meters {
				for size := int64(fullSize); ctx.Err() == nil && size > 0; {
					if s.complete(sub, subject, random, []*meter{m}, size) == http.StatusTooManyRequests {
						size /= 4
					} else {
						size = min(2*size, fullSize) // a top-up may have come
					}
				}
			}
		})
	}
}

// hasSomeLeft reports whether the record, if it can be read, shows anything unused.
func (s *soak) hasSomeLeft(m *meter) bool {
	row, err := s.record(&m.bill)
	return err != nil || row.Used-row.Excess < m.ordered().total()
}

// eachMember runs the members side by side, and waits for them.
func (sub *subscriber) eachMember(run func(subject string, random *rand.Rand)) {
	var running sync.WaitGroup
	for i := range members {
		seed := uint64(sub.meters[0].counted())*members + uint64(i)
		running.Go(func() { run(sub.member(i), rand.New(rand.NewPCG(uint64(sub.number), seed))) })
	}
	running.Wait()
}

// complete sends one request for some of a subscriber's meters, with estimates of up to size.
func (s *soak) complete(sub *subscriber, subject string, random *rand.Rand, meters []*meter, size int64) (status int) {
	time.Sleep(time.Duration(random.IntN(120)) * time.Millisecond)
	path, refunded := fmt.Sprint("/completions?ms=", random.IntN(60)), random.IntN(10) == 0
	if refunded {
		path += "&status=404"
	}
	calls := make([]call, len(meters))
	for i, m := range meters {
		c := &calls[i]
		if c.estimate = 1 + random.Int64N(size); !refunded {
			c.estimate, c.final = m.amounts(random, c.estimate)
		}
		if path += fmt.Sprintf("&estimate[%s]=%d", m.name, c.estimate); !refunded && c.final != c.estimate {
			path += fmt.Sprintf("&used[%s]=%d", m.name, c.final)
		}
	}

	meters[0].requests.RLock()
	defer meters[0].requests.RUnlock()
	in, sent := s.pick(random, sub.number%2 == 0), time.Now()
	status = s.send(in, path, subject)
	during := interval{sent, time.Now()}
	for i, m := range meters {
		c := calls[i]
		c.interval, c.refused, c.alone, c.by = during, status == http.StatusTooManyRequests, len(meters) == 1, in.process.Process.Pid
		m.note(c)
		switch status {
		case http.StatusOK:
			m.add(in, c.final)
		case 0:
			m.addUnanswered(c.final)
		}
	}
	return status
}

// amounts returns a request's estimate and its final amount, given about how large it is.
func (l meteredLimit) amounts(random *rand.Rand, size int64) (estimate, final int64) {
	switch n := random.IntN(16); {
	case l.overruns && n == 0:
		return 0, size
	case l.overruns && n < 4:
		return size, size + 1 + random.Int64N(size)
	case n < 8:
		return size, size
	}
	return size, size - random.Int64N(size/2+1)
}

// lookUpSubscribers asks once for each one's usage. The docs promise that this is enough
// to have the counters of those who are idle repaired.
func (s *soak) lookUpSubscribers() {
	for _, sub := range s.listSubscribers() {
		s.lookUp(s.fleet[1+sub.number%2].Load(), sub)
	}
}
