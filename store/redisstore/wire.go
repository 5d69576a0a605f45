package redisstore

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// The script takes one packed argument and returns one packed string, because
// Redis spends more on parsing an argument than on deciding a charge. Neither is
// stored, so both may change with the script. Numbers are little-endian doubles
// unless a size is given.
//
//	KEYS     the owners' keys, each once; then the charges' extra keys, in order
//	request  owner keys (2), set time, lease; then operations
//	op       action (1), charges (2); then the charges, or the action's own fields
//	charge   kind (1), role (1), has an extra key (1), owner (2), tag (9),
//	         cost, mark, limit, window, step; for a quota, three period boundaries
//	reply    time, damaged key (2); then a result for each charge
//	result   verdict (1), used, wait, reset, mark
const (
	replyHeaderSize = 10
	resultSize      = 33
)

type action byte

const (
	actionTake action = iota + 1
	actionLook
	actionAdjust
	actionRenew
	actionRaise
	actionReset
	actionProbe
	// actionUndo is sent as actionAdjust. It also closes a window that the charge opened.
	actionUndo
)

// A charge's role.
const (
	roleEnforced = iota
	roleShadow
	roleOpener
)

// A result's verdict.
const (
	verdictRefused = iota
	verdictFits
	// verdictUntimely means that nothing was done: the server's time was in
	// none of the quota periods that it was sent.
	verdictUntimely
)

// calendarMargin is the error in the guess of the server's time that costs no
// second round trip.
const calendarMargin = int64(time.Minute / time.Microsecond)

// A message is one operation, packed.
type message struct {
	body   []byte
	owners []string
	extras []string
	// ownerFields are the places in body that hold an index into owners.
	ownerFields []int
	results     int
}

func (m *message) begin(a action, charges int) {
	if a == actionUndo {
		a = actionAdjust
	}
	m.body = binary.LittleEndian.AppendUint16(append(m.body[:0], byte(a)), uint16(charges))
	m.owners, m.extras, m.ownerFields, m.results = m.owners[:0], m.extras[:0], m.ownerFields[:0], charges
}

func (m *message) addOwner(key string) {
	index := slices.Index(m.owners, key)
	if index < 0 {
		index = len(m.owners)
		m.owners = append(m.owners, key)
	}
	m.ownerFields = append(m.ownerFields, len(m.body))
	m.body = binary.LittleEndian.AppendUint16(m.body, uint16(index))
}

func (m *message) addTag(kind count.Kind, ruleID uint64) {
	m.body = binary.BigEndian.AppendUint64(append(m.body, byte(kind)), ruleID)
}

func (m *message) addCharge(key string, c *count.Charge, role byte, mark, serverTime int64) {
	r := c.Rule
	var hasExtra byte
	if extra := extraKey(key, r); extra != "" {
		m.extras, hasExtra = append(m.extras, extra), 1
	}
	m.body = append(m.body, byte(r.Kind), role, hasExtra)
	m.addOwner(key)
	m.addTag(r.Kind, r.ID)
	step := r.Refill
	if r.Kind == count.Sliding {
		step = r.Segment
	}
	m.body = appendNumbers(m.body, c.Cost, mark, r.Limit, r.Window, step)
	if r.Kind == count.Quota {
		earlier := r.Calendar.Span(serverTime-calendarMargin, c.Anchor)
		later := earlier
		if serverTime+calendarMargin >= earlier.End {
			later = r.Calendar.Span(earlier.End, c.Anchor)
		}
		m.body = appendNumbers(m.body, earlier.Start, earlier.End, later.End)
	}
}

func (m *message) setRaise(key string, total count.Total) {
	m.begin(actionRaise, 0)
	m.addOwner(key)
	m.addTag(count.Quota, total.RuleID)
	m.body = appendNumbers(m.body, total.End, total.Used)
	m.body = binary.LittleEndian.AppendUint64(m.body, uint64(total.Generation))
}

func (m *message) setReset(key string, generation int64) {
	m.begin(actionReset, 0)
	m.addOwner(key)
	m.body = appendNumbers(m.body, count.ResetMemory.Microseconds())
	m.body = binary.LittleEndian.AppendUint64(m.body, uint64(generation))
}

func (m *message) setProbe(key string) {
	m.begin(actionProbe, 0)
	m.addOwner(key)
}

func appendNumbers(to []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(float64(n)))
	}
	return to
}

func readNumber(from string) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(from[:8]))))
}

func readResult(results string, i int) count.Result {
	r := results[i*resultSize:]
	return count.Result{
		Fits: r[0] == verdictFits,
		Used: readNumber(r[1:]), Wait: readNumber(r[9:]), Reset: readNumber(r[17:]), Mark: readNumber(r[25:]),
	}
}
