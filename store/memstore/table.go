package memstore

import (
	"math/bits"
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A table is a hash table over a dense slice. Unlike a Go map it can shrink,
// be sampled at random, and use a key that is a hash already.
type table struct {
	entries []entry
	// slots is probed linearly, and is at most three quarters full.
	slots []slot
}

type entry struct {
	key   key
	state count.State
}

type slot struct {
	hash uint32
	// position is the entry's index plus one; zero marks a free slot.
	position uint32
}

const minSlots = 8

func (k key) hash() uint32 { return uint32(k.owner ^ k.counter) }

func (t *table) mask() uint32 { return uint32(len(t.slots) - 1) }

// index returns where the key is in entries, or -1.
func (t *table) index(k key) int {
	if len(t.slots) == 0 {
		return -1
	}
	hash, mask := k.hash(), t.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		s := t.slots[i]
		if s.position == 0 || s.hash == hash && t.entries[s.position-1].key == k {
			return int(s.position) - 1
		}
	}
}

func (t *table) find(k key) *count.State {
	if i := t.index(k); i >= 0 {
		return &t.entries[i].state
	}
	return nil
}

// add inserts a key that is not in the table.
func (t *table) add(k key, state count.State) {
	if n := len(t.entries); n == cap(t.entries) {
		// Growing by an eighth wastes less than append would.
		t.entries = append(make([]entry, 0, n+n/8+4), t.entries...)
	}
	t.entries = append(t.entries, entry{k, state})
	if len(t.entries)*4 > len(t.slots)*3 {
		t.reindex()
	} else {
		t.link(len(t.entries) - 1)
	}
}

func (t *table) link(index int) {
	hash, mask := t.entries[index].key.hash(), t.mask()
	i := hash & mask
	for t.slots[i].position != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = slot{hash, uint32(index + 1)}
}

func (t *table) reindex() {
	t.slots = make([]slot, max(minSlots, 1<<bits.Len(uint(len(t.entries)*4/3))))
	for i := range t.entries {
		t.link(i)
	}
}

func (t *table) slotOf(index int) uint32 {
	mask := t.mask()
	i := t.entries[index].key.hash() & mask
	for t.slots[i].position != uint32(index+1) {
		i = (i + 1) & mask
	}
	return i
}

// remove deletes an entry, and moves the last one to its index.
func (t *table) remove(index int) {
	// Later slots shift back into the gap, so that no probe stops short.
	mask := t.mask()
	gap := t.slotOf(index)
	for i := (gap + 1) & mask; t.slots[i].position != 0; i = (i + 1) & mask {
		if home := t.slots[i].hash & mask; (i-home)&mask >= (i-gap)&mask {
			t.slots[gap], gap = t.slots[i], i
		}
	}
	t.slots[gap] = slot{}

	last := len(t.entries) - 1
	if index != last {
		t.slots[t.slotOf(last)].position = uint32(index + 1)
		t.entries[index] = t.entries[last]
	}
	t.entries[last] = entry{}
	t.entries = t.entries[:last]
}

// shrink gives back the memory of a table that is less than half full.
func (t *table) shrink() {
	switch {
	case len(t.entries) == 0:
		*t = table{}
	case len(t.entries) < cap(t.entries)/2 && len(t.slots) > minSlots:
		t.entries = slices.Clone(t.entries)
		t.reindex()
	}
}
