package redisstore

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
)

// A packer joins the messages of a run's calls into its keys and its request, in the
// format that wire.go gives. Its fields are scratch space.
type packer struct {
	owners, extras keyList
	// varied has the indexes of the charges whose amounts differ within the group.
	varied []int
}

// pack builds the run's arguments. It leaves the first two and the last for execute to fill in.
func (p *packer) pack(r *scriptRun, b *backend) {
	var testTime int64
	if now := b.serverTime.Load(); now != nil {
		testTime = (*now)()
	}
	// The number of owner keys and the flags of the parts start as zeros.
	var zeros [partsField + partCount]byte
	leaseMillis := (b.lease + time.Millisecond - 1).Milliseconds()
	packed := appendNumbers(append(r.request.bytes[:0], zeros[:]...), testTime, leaseMillis)
	packed = append(packed, b.holder[:]...)
	for rest := r.calls; len(rest) > 0; {
		group := leadingGroup(rest)
		for part := range partCount {
			packed[partsField+part] |= group[0].parts >> part & 1
		}
		if len(group) > 1 && len(group[0].owners) == 1 && len(group[0].extras) == 0 {
			packed[partsField+shortcutPart] = 1
		}
		packed, rest = p.appendGroup(packed, group), rest[len(group):]
	}
	owners := p.owners.keys
	binary.LittleEndian.PutUint16(packed, uint16(len(owners)))
	r.request.bytes, r.firstOwner, r.mixesOwners = packed, owners[0], len(owners) > 1
	r.args = append(r.args[:0], nil, nil, len(owners)+len(p.extras.keys))
	r.args = append(p.extras.moveTo(p.owners.moveTo(r.args)), nil)
}

// leadingGroup returns the first call, and those after it that can share its group.
func leadingGroup(calls []*call) []*call {
	n := 1
	for n < len(calls) && bytes.Equal(calls[n].shapes, calls[0].shapes) {
		n++
	}
	return calls[:n]
}

func (p *packer) appendGroup(packed []byte, group []*call) []byte {
	first := group[0]
	p.varied = p.varied[:0]
	for i := range first.chargeCount() {
		if slices.ContainsFunc(group[1:], func(c *call) bool { return !bytes.Equal(c.amountsOf(i), first.amountsOf(i)) }) {
			p.varied = append(p.varied, i)
		}
	}
	for _, n := range [...]int{len(group), first.chargeCount(), len(p.varied), len(p.varied)*(2+amountsSize) + len(first.operation)} {
		packed = binary.LittleEndian.AppendUint16(packed, uint16(n))
	}
	for i := range first.chargeCount() {
		packed = append(append(packed, first.shapes[i*shapeSize:][:shapeSize]...), first.amountsOf(i)...)
	}
	for _, c := range group {
		for _, i := range p.varied {
			packed = append(binary.LittleEndian.AppendUint16(packed, uint16(i+1)), c.amountsOf(i)...)
		}
		packed = append(packed, c.operation...)
		operation := packed[len(packed)-len(c.operation):]
		for _, use := range c.owners {
			binary.LittleEndian.PutUint16(operation[use.at:], p.owners.number(use.key))
		}
		for _, use := range c.extras {
			binary.LittleEndian.PutUint16(operation[use.at:], p.extras.number(use.key))
		}
	}
	return packed
}

// A keyList numbers keys from 1, in the order in which it first meets them.
type keyList struct {
	keys []string
	// numbers has every key but the first, so that a run with one needs no map.
	numbers map[string]uint16
}

// number returns the key's number, and adds the key if it is new.
func (l *keyList) number(key string) uint16 {
	if len(l.keys) == 0 {
		l.keys = append(l.keys, key)
	}
	if l.keys[0] == key {
		return 1
	}
	n, known := l.numbers[key]
	if !known {
		if l.numbers == nil {
			l.numbers = map[string]uint16{}
		}
		l.keys = append(l.keys, key)
		n = uint16(len(l.keys))
		l.numbers[key] = n
	}
	return n
}

// moveTo appends the keys to a command's arguments, and leaves the list empty.
func (l *keyList) moveTo(args []any) []any {
	for _, key := range l.keys {
		args = append(args, key)
	}
	l.keys = l.keys[:0]
	clear(l.numbers)
	return args
}
