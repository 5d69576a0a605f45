package redisstore

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// The script takes one packed argument and returns one packed string, because
// Redis spends as much on parsing an argument as on deciding a charge. Neither is
// stored, so both may change with the script. Numbers are little-endian doubles
// unless a size is given.
//
//	KEYS       the owners' keys, each once; then the extra keys, each once
//	request    owner keys (2), parts used (6), test time, lease in ms, holder (8); then the groups
//	group      operations (2), charges (2), varied charges (2), size of an operation (2);
//	           the first operation's charges; then the operations
//	charge     job (1), role (1), last of its owner's (1), has an extra key (1), tag (9),
//	           limit, epoch; and its amounts: cost, window, step, mark
//	operation  for each varied charge: its number (2) and its amounts. Then for each charge:
//	           its owner's key (2), unless that is the last one's; and if it has an extra
//	           key, that (2), its permit or 0, and any list of refunds
//	reply      time, damaged key; then for each charge: used, expires if it has no wait,
//	           and otherwise -1 - used, expires, wait
//
// A group is the operations whose charges are the same, but for the amounts of those that
// are varied. The script decodes them once. Owners' keys, extra keys and charges are each
// numbered from 1. A list of refunds has a mark and its units for each.
//
// These are the sizes, and the offsets of the fields that are read or set after packing.
const (
	partsField = 2

	endsOwnerField = 2
	shapeSize      = 29 // a charge without its amounts
	amountsSize    = 32

	replyHeaderSize = 16
)

// The parts of the script that are set up only if the request's flag for them is
// set, in the order that request.lua reads the flags.
const (
	bucketPart = iota
	slidingPart
	permitsPart
	sharesPart
	usagePart
	shortcutPart
	partCount
)

// A job is what the script does with a charge. It is an index into the table of
// functions in main.lua.
type job byte

// The script looks up an entry for jobReconcile and those after it. The algorithms come
// last, so that a new count.Kind takes a number that is free.
const (
	jobRenew job = iota + 1
	// jobReading only passes its numbers on to the jobReconcile that follows it.
	jobReading
	jobPermits
	jobReset
	jobReconcile
	firstAlgorithmJob
)

// algorithmJob returns the job that decides a charge by the given algorithm.
func algorithmJob(kind count.Kind) job {
	if kind == count.Concurrency {
		return jobPermits
	}
	return firstAlgorithmJob + job(kind) - 1
}

// part returns which of the script's optional parts the item needs, if any.
func (it *item) part() (index int, optional bool) {
	switch it.job {
	case algorithmJob(count.Bucket):
		return bucketPart, true
	case algorithmJob(count.Sliding):
		return slidingPart, true
	case jobPermits, jobRenew:
		return permitsPart, true
	case jobReading, jobReconcile, jobReset:
		return usagePart, true
	}
	return sharesPart, it.epoch != 0
}

// A role says whether a charge is spent, and whether it can refuse its operation.
type role byte

const (
	roleEnforced   role = iota // spent if all fit; refuses the operation if it does not fit
	roleShadow                 // spent if it fits too; refuses nothing
	roleLook                   // never spent; refuses the operation if it does not fit
	roleShadowLook             // never spent; refuses nothing
)

// Waits that are not times, besides count.Never.
const (
	// waitBusy means that a concurrency limit has no permit free.
	waitBusy = -2
	// waitWrongPeriod means that nothing was done: the server's time was in neither
	// of the quota periods that it was sent.
	waitWrongPeriod = -3
	// waitPostponed means that nothing was done, because the script had run for long enough.
	waitPostponed = -4
	// waitOldCharge means that this one refund was not made; see refunds.go.
	waitOldCharge = -5
)

const (
	// noLimit makes any cost fit.
	noLimit = 1 << 53
	// resetKind is stored in the entry that remembers a reset.
	resetKind count.Kind = 128
	// calendarMargin is how far the server's clock may be from our estimate of it
	// before a quota may need a second round trip.
	calendarMargin = int64(time.Minute / time.Microsecond)
)

// An action is what an operation does with its charges.
type action byte

const (
	actionTake action = iota
	actionLook
	actionAdjust
	// actionUndo is actionAdjust that also closes a window which the charge opened.
	actionUndo
)

// An item is one charge as the script takes it. Each Lua file says what its job
// makes of the numbers.
type item struct {
	job                             job
	role                            role
	kind                            count.Kind
	ruleID                          uint64
	cost, limit, window, step, mark int64
	epoch                           int64
}

// chargeItem returns the item that applies the action to a charge. serverTime is an
// estimate of the server's clock, from which a quota's period is worked out.
func chargeItem(a action, c *count.Charge, serverTime int64) item {
	r := c.Rule
	it := item{job: algorithmJob(r.Kind), kind: r.Kind, ruleID: r.ID, cost: c.Cost, limit: r.Limit, window: r.Window}
	if c.Cost < 0 {
		it.mark = c.Mark
	}
	if r.Kind == count.Quota {
		it.epoch = c.Epoch
	}
	switch {
	case a == actionAdjust || a == actionUndo:
		it.limit = noLimit
		if isLogRefund(c) {
			it.role = roleShadow // so that waitOldCharge does not stop the other charges
		}
	case a == actionLook:
		it.role, it.cost = roleLook, c.Need()
	case c.Need() > c.Cost && r.Shadow:
		it.role, it.cost = roleShadowLook, c.Need()
	case c.Need() > c.Cost:
		it.role, it.cost = roleLook, c.Need()
	case r.Shadow:
		it.role = roleShadow
	}
	switch {
	case r.Kind == count.Bucket:
		it.step = r.Refill
	case r.Kind == count.Sliding:
		it.step = r.Segment
	case r.Kind == count.Concurrency && c.Awaited:
		it.step = 1
	case r.Kind == count.Fixed && a == actionUndo && c.Reset == r.Window:
		// A whole window was left, so this charge opened it.
		it.step = -1
	case r.Kind == count.Quota && it.cost > 0:
		// The script picks the period by its own clock, from [mark, window) and
		// [window, step). The second is empty unless a boundary is near: at 23:59:30
		// a daily quota is sent today and tomorrow, and at noon today alone.
		span := r.Calendar.Span(serverTime-calendarMargin, c.Anchor)
		it.mark, it.window, it.step = span.Start, span.End, span.End
		if serverTime+calendarMargin >= span.End {
			it.step = r.Calendar.Span(span.End, c.Anchor).End
		}
	}
	return it
}

// statementItems returns the two items that carry a statement, which has too many
// numbers for one. usage.lua names them.
func statementItems(st *count.Statement) (reading, share item) {
	reading = item{job: jobReading, kind: count.Quota, ruleID: st.RuleID}
	if r := st.Reading; st.HasReading {
		reading.cost, reading.limit, reading.window, reading.step, reading.mark = r.Used, r.Age, r.Start, r.Saved, r.SavedFrom
		reading.epoch = flagReading
		if r.HasRow {
			reading.epoch |= flagRow
		}
		if r.MayLower {
			reading.epoch |= flagMayLower
		}
	}
	return reading, item{
		job: jobReconcile, kind: count.Quota, ruleID: st.RuleID, cost: st.Share, limit: st.Lease, window: st.End,
		step: st.Generation >> 32, mark: st.Generation & math.MaxUint32, epoch: st.Epoch,
	}
}

// The flags of a reading.
const (
	flagReading = 1 << iota
	flagRow
	flagMayLower
)

// resetItem returns the item that clears an owner's counters, once for each generation.
// A generation is too wide for a double, so it goes in halves, as step and mark.
func resetItem(generation int64) item {
	return item{
		job: jobReset, kind: resetKind, step: generation >> 32, mark: generation & math.MaxUint32,
	}
}

// probeItem is a charge that always writes, because a full or read-only server
// still answers reads.
var probeItem = item{job: algorithmJob(count.Fixed), kind: count.Fixed, cost: 1, limit: noLimit, window: time.Second.Microseconds()}

// A message is one operation, packed.
type message struct {
	// shapes has the charges without their amounts. It is the same throughout a group.
	shapes, amounts []byte
	// operation has room for the number of each key, which depends on the run.
	operation      []byte
	owners, extras []keyUse
	// parts has a bit for each of the script's optional parts that it needs.
	parts uint8
}

// A keyUse is a key, and the offset in an operation at which its number goes.
type keyUse struct {
	key string
	at  int
}

func (m *message) clear() {
	m.shapes, m.amounts, m.operation = m.shapes[:0], m.amounts[:0], m.operation[:0]
	m.owners, m.extras, m.parts = m.owners[:0], m.extras[:0], 0
}

func (m *message) firstOwner() string { return m.owners[0].key }

func (m *message) chargeCount() int { return len(m.shapes) / shapeSize }

// amountsOf returns the amounts of charge i.
func (m *message) amountsOf(i int) []byte { return m.amounts[i*amountsSize:][:amountsSize] }

// add appends a charge, which becomes the last of its operation. An owner's charges must
// come together. extraKey is "" if the counter has none.
func (m *message) add(it item, ownerKey, extraKey string) {
	if n := len(m.owners); n > 0 && m.owners[n-1].key == ownerKey {
		m.shapes[len(m.shapes)-shapeSize+endsOwnerField] = 0
	} else {
		m.owners = append(m.owners, keyUse{ownerKey, len(m.operation)})
		m.operation = append(m.operation, 0, 0)
	}
	var hasExtra byte
	if extraKey != "" {
		var permit int64
		if it.kind == count.Concurrency {
			permit, it.mark = it.mark, 0
		}
		hasExtra, m.extras = 1, append(m.extras, keyUse{extraKey, len(m.operation)})
		m.operation = appendNumbers(append(m.operation, 0, 0), permit)
	}
	if part, optional := it.part(); optional {
		m.parts |= 1 << part
	}
	m.shapes = append(m.shapes, byte(it.job), byte(it.role), 1, hasExtra, byte(it.kind))
	m.shapes = appendNumbers(binary.BigEndian.AppendUint64(m.shapes, it.ruleID), it.limit, it.epoch)
	m.amounts = appendNumbers(m.amounts, it.cost, it.window, it.step, it.mark)
}

// appendNumbers appends each number as a little-endian double.
func appendNumbers(to []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(float64(n)))
	}
	return to
}

// readNumber returns the double at index i of a packed string.
func readNumber(from string, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(from[8*i : 8*i+8]))))
}

// A result is the script's answer to one charge.
type result struct{ used, wait, expires int64 }

// results is the part of a reply that answers one message.
type results []result

// read sets r to the results of n charges from the start of a reply, and returns the rest
// of the reply. It reports false if the reply is too short.
func (r *results) read(reply string, n int) (rest string, ok bool) {
	for *r = (*r)[:0]; len(*r) < n; {
		if len(reply) < 16 {
			return "", false
		}
		next := result{used: readNumber(reply, 0), expires: readNumber(reply, 1)}
		if reply = reply[16:]; next.used < 0 {
			if len(reply) < 8 {
				return "", false
			}
			next.used, next.wait, reply = -1-next.used, readNumber(reply, 0), reply[8:]
		}
		*r = append(*r, next)
	}
	return reply, true
}

// wrongPeriod reports whether the script did nothing, because a quota was sent
// periods that the server's time is not in.
func (r results) wrongPeriod() bool {
	return slices.ContainsFunc(r, func(one result) bool { return one.wait == waitWrongPeriod })
}

// fill sets the charges' results from the reply. The script sends only the use, the
// wait and the expiry; Fits, Mark and Reset are worked out from those. permits are those
// that the charges took or freed.
func (r results) fill(charges []*count.Charge, permits []permit, a action, now int64) {
	spending := a != actionLook
	for i, c := range charges {
		if r[i].wait == waitOldCharge {
			c.Used, c.Wait = r[i].used, waitOldCharge // the refund still needs its Mark
			continue
		}
		c.Result = count.Result{Fits: r[i].wait == 0, Used: r[i].used}
		if r[i].wait != waitBusy {
			c.Wait = r[i].wait
		}
		spending = spending && passes(c)
	}
	for i, c := range charges {
		rule, expires := c.Rule, r[i].expires
		if spending && c.Fits && c.Cost > 0 {
			c.Mark = expires
			switch rule.Kind {
			case count.Sliding:
				// The newest segment started one window before the counter expires.
				c.Mark -= rule.Window
			case count.Concurrency:
				c.Mark = permits[slices.IndexFunc(permits, func(p permit) bool { return p.rule == rule && p.owner == c.Owner })].id
			}
		}
		state := count.State{Expires: expires}
		state.Report(c, now)
	}
}
