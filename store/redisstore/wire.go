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
//	KEYS     the owners' keys, each once; then the extra keys
//	request  owner keys (2), parts used (6), test time, lease, holder (8); then the groups
//	group    operations (2), size of the charges (2), try the shortcut (1), the charges,
//	         which may end with a list of refunds, each a mark and its units;
//	         then each operation's owner (2), or 0 for those that the charges name
//	charge   job (1), role (1), last of its operation (1), owner (2), extra key (2),
//	         tag (9), cost, limit, window, step, mark, epoch
//	reply    time, damaged key; then for each charge: used, wait, expires
//
// These are the sizes, and the offsets of the fields that are set after packing.
const (
	partsField = 2

	lastField  = 2
	ownerField = 3
	extraField = 5
	chargeSize = 64

	replyHeaderSize = 16
	resultSize      = 24
)

// The parts of the script that are set up only if the request's flag for them is
// set, in the order that owners.lua reads the flags.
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

// The jobs that are not algorithms come first, so that a new count.Kind takes a
// number that is free.
const (
	jobRenew job = iota + 1
	// jobReading only passes its numbers on to the jobReconcile that follows it.
	jobReading
	jobReconcile
	jobReset
	// jobSharedQuota is a quota's charge that goes to a share.
	jobSharedQuota
	firstAlgorithmJob
)

// algorithmJob returns the job that decides a charge by the given algorithm.
func algorithmJob(kind count.Kind) job { return firstAlgorithmJob + job(kind) - 1 }

// part returns which of the script's optional parts does the job, if any.
func (j job) part() (index int, optional bool) {
	switch j {
	case algorithmJob(count.Bucket):
		return bucketPart, true
	case algorithmJob(count.Sliding):
		return slidingPart, true
	case algorithmJob(count.Concurrency), jobRenew:
		return permitsPart, true
	case jobSharedQuota:
		return sharesPart, true
	case jobReading, jobReconcile, jobReset:
		return usagePart, true
	}
	return 0, false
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
	if c.Epoch != 0 {
		it.job, it.epoch = jobSharedQuota, c.Epoch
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

// A message is one operation, packed. Its charges number its own keys, from 0
// for owners and from 1 for extras, until a run renumbers them.
type message struct {
	body   []byte
	owners []string
	extras []string
	// refundList follows the body, whose one charge has its length in place of an epoch.
	refundList []byte
}

func (m *message) clear() {
	m.body, m.owners, m.extras, m.refundList = m.body[:0], m.owners[:0], m.extras[:0], nil
}

// hasOneKey reports whether the message touches one key alone.
func (m *message) hasOneKey() bool { return len(m.owners) == 1 && len(m.extras) == 0 }

func (m *message) chargeCount() int { return len(m.body) / chargeSize }

// add appends a charge, which becomes the last of its operation. extraKey is "" if
// the counter has none.
func (m *message) add(it item, ownerKey, extraKey string) {
	owner, extra := slices.Index(m.owners, ownerKey), 0
	if owner < 0 {
		owner, m.owners = len(m.owners), append(m.owners, ownerKey)
	}
	if extraKey != "" {
		m.extras = append(m.extras, extraKey)
		extra = len(m.extras)
	}
	if len(m.body) > 0 {
		m.body[len(m.body)-chargeSize+lastField] = 0
	}
	b := binary.LittleEndian.AppendUint16(append(m.body, byte(it.job), byte(it.role), 1), uint16(owner))
	b = binary.LittleEndian.AppendUint16(b, uint16(extra))
	b = binary.BigEndian.AppendUint64(append(b, byte(it.kind)), it.ruleID)
	m.body = appendNumbers(b, it.cost, it.limit, it.window, it.step, it.mark, it.epoch)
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

// results is the part of a reply that answers one message.
type results string

func (r results) used(i int) int64    { return readNumber(string(r), 3*i) }
func (r results) wait(i int) int64    { return readNumber(string(r), 3*i+1) }
func (r results) expires(i int) int64 { return readNumber(string(r), 3*i+2) }

// wrongPeriod reports whether the script did nothing, because a quota was sent
// periods that the server's time is not in.
func (r results) wrongPeriod() bool {
	for i := range len(r) / resultSize {
		if r.wait(i) == waitWrongPeriod {
			return true
		}
	}
	return false
}

// fill sets the charges' results from the reply. The script sends only the use, the
// wait and the expiry; Fits, Mark and Reset are worked out from those.
func (r results) fill(charges []*count.Charge, a action, now int64) {
	spending := a != actionLook
	for i, c := range charges {
		if r.wait(i) == waitOldCharge {
			c.Used, c.Wait = r.used(i), waitOldCharge // the refund still needs its Mark
			continue
		}
		c.Result = count.Result{Fits: r.wait(i) == 0, Used: r.used(i)}
		if r.wait(i) != waitBusy {
			c.Wait = r.wait(i)
		}
		spending = spending && passes(c)
	}
	for i, c := range charges {
		rule, expires := c.Rule, r.expires(i)
		if spending && c.Fits && c.Cost > 0 {
			c.Mark = expires
			if rule.Kind == count.Sliding {
				// The newest segment started one window before the counter expires.
				c.Mark -= rule.Window
			}
		}
		state := count.State{Expires: expires}
		state.Report(c, now)
	}
}
