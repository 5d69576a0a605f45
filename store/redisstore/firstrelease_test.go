package redisstore

import (
	"context"
	_ "embed"
	"encoding/binary"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/count"
)

//go:embed testdata/v1-script.lua
var firstSource string

var firstScript = redis.NewScript(firstSource)

// The jobs of the first release's script, besides those numbered as a count.Kind.
const (
	firstJobRaise = 7
	firstJobReset = 8
)

// FirstRelease runs the first release's script on the keys of the default prefix.
type FirstRelease struct {
	Client *redis.Client
	Now    *int64
}

// Decide decides a step, and sets its charges' results. That release knew no epochs.
func (f FirstRelease) Decide(step Step) error {
	a := actionTake
	if step.Adjust {
		a = actionAdjust
	} else if step.Look {
		a = actionLook
	}
	var (
		charges []*count.Charge
		items   []item
		permits []permit
	)
	for i := range step.Charges {
		c := &step.Charges[i]
		it := chargeItem(a, c, *f.Now)
		if it.job = job(it.kind); it.kind == count.Concurrency && it.cost > 0 {
			it.mark = newPermitID()
			permits = append(permits, permit{it.mark, c.Rule, c.Owner})
		}
		charges, items = append(charges, c), append(items, it)
	}
	reply, err := f.run(charges, items)
	if err == nil {
		reply.fill(charges, permits, a, *f.Now)
	}
	return err
}

// Raise brings a quota's use up to a recorded total, and makes its period end at the given time.
func (f FirstRelease) Raise(owner count.Owner, rule *count.Rule, total, end, generation int64) error {
	it := item{job: firstJobRaise, kind: count.Quota, ruleID: rule.ID, cost: total, window: end, mark: generation}
	_, err := f.run([]*count.Charge{{Rule: rule, Owner: owner}}, []item{it})
	return err
}

// Reset clears an owner's counters.
func (f FirstRelease) Reset(owner count.Owner, generation int64) error {
	it := item{job: firstJobReset, kind: resetKind, window: count.ResetMemory.Microseconds(), mark: generation}
	_, err := f.run([]*count.Charge{{Rule: &count.Rule{}, Owner: owner}}, []item{it})
	return err
}

// run sends one operation in that release's wire format. Each item has its charge's keys.
func (f FirstRelease) run(charges []*count.Charge, items []item) (results, error) {
	var owners, extras keyList
	var body []byte
	add16 := binary.LittleEndian.AppendUint16
	for i, it := range items {
		key := ownerKey("ratelimit:", charges[i].Owner)
		var last byte
		if i == len(items)-1 {
			last = 1
		}
		var extra uint16
		if name := extraKey(key, charges[i].Rule); name != "" {
			extra = extras.number(name)
		}
		body = add16(add16(append(body, byte(it.job), byte(it.role), last), owners.number(key)), extra)
		body = binary.BigEndian.AppendUint64(append(body, byte(it.kind)), it.ruleID)
		body = appendNumbers(body, it.cost, it.limit, it.window, it.step, it.mark)
	}
	packed := appendNumbers(append(add16(nil, uint16(len(owners.keys))), 1, 1, 1, 1, 0), *f.Now, time.Hour.Microseconds())
	packed = append(add16(add16(packed, 1), uint16(len(body))), 0)
	packed = add16(append(packed, body...), 0)

	reply, err := firstScript.Run(context.Background(), f.Client, append(owners.keys, extras.keys...), packed).Text()
	if err != nil {
		return nil, err
	}
	answers := make(results, len(items))
	for i := range answers {
		answers[i] = result{used: readNumber(reply, 2+3*i), wait: readNumber(reply, 3+3*i), expires: readNumber(reply, 4+3*i)}
	}
	return answers, nil
}
