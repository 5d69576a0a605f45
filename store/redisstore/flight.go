package redisstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A flight is one round trip with a batch of calls: one script, or a pipeline of
// one script for each owner where keys of different owners cannot be mixed.
type flight struct {
	calls []*call
	runs  []run
	// ownerIndex numbers the owner keys of the run being packed, from 1.
	ownerIndex map[string]uint16
}

var flights = sync.Pool{New: func() any { return &flight{ownerIndex: map[string]uint16{}} }}

// A run is one execution of the script.
type run struct {
	calls   []*call
	args    []any
	request request
	command onceCommand
}

// A request is the script's argument. It refuses to be written after its
// deadline, which a client that was held up while connecting would otherwise do.
type request struct {
	bytes    []byte
	deadline time.Time
}

func (r *request) MarshalBinary() ([]byte, error) {
	if time.Until(r.deadline) <= 0 {
		return nil, context.DeadlineExceeded
	}
	return r.bytes, nil
}

// A onceCommand is never sent again after a lost reply, which would charge twice.
type onceCommand struct{ *redis.StringCmd }

func (onceCommand) NoRetry() bool { return true }

// fly finishes every call, and leaves f empty.
func (f *flight) fly(l *lane) {
	began := time.Now()
	ctx := l.until(f.divide(l))

	send(ctx, l.client, f.runs, "evalsha", script().sha)
	// A script that the server does not know has not run, so it is safe to resend.
	unknown := 0
	for i := range f.runs {
		if err := f.runs[i].command.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			f.runs[i], f.runs[unknown] = f.runs[unknown], f.runs[i]
			unknown++
		}
	}
	send(ctx, l.client, f.runs[:unknown], "eval", script().source)

	// The server is well if it ran anything. That is noted before any caller goes on.
	witness := &f.runs[max(slices.IndexFunc(f.runs, func(r run) bool { return r.command.Err() == nil }), 0)]
	if witness.command.Err() == nil {
		l.roundTrip.Store(int64(time.Since(began)))
	}
	if l.landed != nil {
		l.landed(witness.calls[0].owners[0], witness.command.Err())
	}
	for i := range f.runs {
		f.runs[i].deliver(l)
	}
	clear(f.calls)
	f.calls = f.calls[:0]
}

// divide packs the calls into runs, and returns their last deadline.
func (f *flight) divide(l *lane) time.Time {
	if l.anyKeys {
		slices.SortFunc(f.calls, func(a, b *call) int { return bytes.Compare(a.body, b.body) })
	} else {
		slices.SortStableFunc(f.calls, func(a, b *call) int { return strings.Compare(a.owners[0], b.owners[0]) })
	}
	var setTime int64
	if now := l.serverTime.Load(); now != nil {
		setTime = (*now)()
	}
	first, last := f.calls[0].deadline, f.calls[0].deadline
	for _, c := range f.calls[1:] {
		if c.deadline.Before(first) {
			first = c.deadline
		} else if c.deadline.After(last) {
			last = c.deadline
		}
	}
	f.runs = f.runs[:0]
	for rest := f.calls; len(rest) > 0; {
		n := 1
		for n < len(rest) && (l.anyKeys || rest[n].owners[0] == rest[0].owners[0]) {
			n++
		}
		// Growing in place keeps the buffers of earlier flights.
		f.runs = slices.Grow(f.runs, 1)[:len(f.runs)+1]
		r := &f.runs[len(f.runs)-1]
		r.calls, r.request.deadline, rest = rest[:n], first, rest[n:]
		r.pack(f.ownerIndex, setTime, l.lease)
	}
	return last
}

// firstKey is where KEYS begins in a run's args.
const firstKey = 3

// fewestForShortcut is how many charges repay the script for preparing its shortcut.
const fewestForShortcut = 3

// leadingGroup returns the first call, and those after it that differ from it in
// their one owner alone.
func leadingGroup(calls []*call) []*call {
	n := 1
	for n < len(calls) && calls[0].plain() && bytes.Equal(calls[n].body, calls[0].body) {
		n++
	}
	return calls[:n]
}

// pack leaves the first two arguments and the last for send.
func (r *run) pack(ownerIndex map[string]uint16, setTime int64, lease time.Duration) {
	r.args = append(r.args[:0], nil, nil, nil)
	number := func(key string) uint16 {
		index, known := ownerIndex[key]
		if !known {
			r.args = append(r.args, key)
			index = uint16(len(r.args) - firstKey)
			ownerIndex[key] = index
		}
		return index
	}
	packed := appendNumbers(append(r.request.bytes[:0], 0, 0, 0, 0, 0, 0, 0), setTime, lease.Microseconds())
	var extras uint16
	for rest := r.calls; len(rest) > 0; {
		c, group := rest[0], leadingGroup(rest)
		rest = rest[len(group):]
		var shortcut byte
		if c.plain() && len(group)*c.size() >= fewestForShortcut {
			shortcut, packed[partsField+steadyPart] = 1, 1
		}
		packed = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(packed, uint16(len(group))), uint16(len(c.body)))
		packed = append(append(packed, shortcut), c.body...)
		for charge := range slices.Chunk(packed[len(packed)-len(c.body):], chargeSize) {
			if part, optional := job(charge[0]).part(); optional {
				packed[partsField+part] = 1
			}
			binary.LittleEndian.PutUint16(charge[ownerField:], number(c.owners[binary.LittleEndian.Uint16(charge[ownerField:])]))
			if extra := binary.LittleEndian.Uint16(charge[extraField:]); extra > 0 {
				binary.LittleEndian.PutUint16(charge[extraField:], extras+extra)
			}
		}
		extras += uint16(len(c.extras))
		for _, member := range group {
			var owner uint16
			if c.plain() {
				owner = number(member.owners[0])
			}
			packed = binary.LittleEndian.AppendUint16(packed, owner)
		}
	}
	binary.LittleEndian.PutUint16(packed, uint16(len(ownerIndex)))
	clear(ownerIndex)
	for _, c := range r.calls {
		for _, key := range c.extras {
			r.args = append(r.args, key)
		}
	}
	r.args[firstKey-1] = len(r.args) - firstKey
	r.args = append(r.args, nil)
	r.request.bytes = packed
}

// send leaves each run's outcome in its command.
func send(ctx context.Context, client redis.UniversalClient, runs []run, verb, program string) {
	if len(runs) == 0 {
		return
	}
	var verbArg, programArg any = verb, program
	for i := range runs {
		r := &runs[i]
		r.args[0], r.args[1], r.args[len(r.args)-1] = verbArg, programArg, &r.request
		r.command = onceCommand{redis.NewStringCmd(ctx, r.args...)}
		r.command.SetFirstKeyPos(firstKey)
	}
	var err error
	if len(runs) == 1 {
		err = client.Process(ctx, runs[0].command)
	} else {
		pipe := client.Pipeline()
		for i := range runs {
			_ = pipe.Process(ctx, runs[i].command) // only queues it
		}
		_, err = pipe.Exec(ctx)
	}
	// A hook or a wrapper may fail a command without marking it.
	for i := 0; err != nil && i < len(runs); i++ {
		if command := runs[i].command; command.Err() == nil && command.Val() == "" {
			command.SetErr(err)
		}
	}
}

func (r *run) deliver(l *lane) {
	reply, err := r.command.Result()
	size := replyHeaderSize
	for _, c := range r.calls {
		size += c.size() * resultSize
	}
	if err == nil && len(reply) != size {
		err = fmt.Errorf("the script's reply has %d bytes, want %d; check for a proxy or hook that rewrites replies", len(reply), size)
	}
	if err != nil {
		err = l.explain(err)
		for _, c := range r.calls {
			c.finish(err)
		}
		return
	}
	if damaged := int(readNumber(reply, 1)); damaged > 0 && firstKey+damaged < len(r.args) {
		l.reportDamage(fmt.Sprint(r.args[firstKey+damaged-1]))
	}
	now, reply := readNumber(reply, 0), reply[replyHeaderSize:]
	for _, c := range r.calls {
		own := c.size() * resultSize
		c.serverTime, c.reply, reply = now, results(reply[:own]), reply[own:]
		c.finish(nil)
	}
}
