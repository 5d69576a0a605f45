package count

import (
	"cmp"
	"slices"
)

// A spendLog holds a sliding window's segments, oldest first. An exact window
// is one whose segments last a microsecond. No segment is empty.
type spendLog struct {
	segments []segment
}

type segment struct{ start, units int64 }

// expired returns how many segments began at or before cutoff, and their units.
func (l *spendLog) expired(cutoff int64) (n int, units int64) {
	for n < len(l.segments) && l.segments[n].start <= cutoff {
		units += l.segments[n].units
		n++
	}
	return n, units
}

func (l *spendLog) expiredUnits(cutoff int64) int64 {
	_, units := l.expired(cutoff)
	return units
}

// startOfUnit returns the start of the segment that holds the nth oldest unit.
func (l *spendLog) startOfUnit(n int64) int64 {
	for _, seg := range l.segments {
		if n -= seg.units; n <= 0 {
			return seg.start
		}
	}
	return l.newest().start
}

func (l *spendLog) newest() *segment { return &l.segments[len(l.segments)-1] }

func (s *State) dropExpired(r *Rule, now int64) {
	n, units := s.log.expired(now - r.Window)
	s.log.segments = s.log.segments[n:]
	s.Used -= units
}

// spendSliding returns the start of the segment that it charged.
func (s *State) spendSliding(r *Rule, cost, now int64) int64 {
	if s.log == nil {
		s.log = &spendLog{segments: []segment{{start: now}}}
	}
	s.dropExpired(r, now)
	if start := s.log.newest().start; now-start >= r.Segment {
		s.log.segments = append(s.log.segments, segment{start: now - (now-start)%r.Segment})
	}
	cost = min(cost, MaxUsed-s.Used)
	newest := s.log.newest()
	newest.units += cost
	s.Used += cost
	s.Expires = newest.start + r.Window
	return newest.start
}

func (s *State) giveBackSliding(r *Rule, units, start, now int64) {
	s.dropExpired(r, now)
	i, found := slices.BinarySearchFunc(s.log.segments, start, func(seg segment, start int64) int {
		return cmp.Compare(seg.start, start)
	})
	if !found {
		return
	}
	seg := &s.log.segments[i]
	units = min(units, seg.units)
	seg.units -= units
	s.Used -= units
	if seg.units == 0 {
		s.log.segments = slices.Delete(s.log.segments, i, i+1)
	}
	if s.Used == 0 {
		*s = State{}
		return
	}
	s.Expires = s.log.newest().start + r.Window
}
