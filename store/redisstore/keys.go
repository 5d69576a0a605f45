package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"

	"github.com/ratelimit/ratelimit/internal/count"
)

// Key names are stored data: later releases must go on reading them.
const (
	formatVersion = "v1:"
	// maxPlainName is the longest name that appears in a key as it is.
	maxPlainName = 64
	// tailRecords is how many segments of a sliding window fit in its owner's
	// key. It is TAIL_RECORDS in log.lua.
	tailRecords = 16
)

// ownerKey returns the key of the owner's counters. The owner is the hash tag,
// so its other keys, which start with this one, are in the same slot.
func ownerKey(prefix string, owner count.Owner) string {
	key := append(make([]byte, 0, 128), prefix...)
	key = append(key, formatVersion+"{"...)
	key = append(key, byte(owner.Kind))
	if isPlainName(owner.Name) {
		key = append(append(key, ':'), owner.Name...)
	} else {
		sum := sha256.Sum256([]byte(owner.Name))
		key = base64.RawURLEncoding.AppendEncode(append(key, '#'), sum[:])
	}
	return string(append(key, '}'))
}

// isPlainName reports whether the name can appear in a key as it is: short, and
// printable ASCII without spaces or braces.
func isPlainName(name string) bool {
	if len(name) > maxPlainName {
		return false
	}
	for i := range len(name) {
		if c := name[i]; c <= ' ' || c > '~' || c == '{' || c == '}' {
			return false
		}
	}
	return true
}

// extraKey returns the key for the part of a counter that grows with its limit,
// or "" if it has none.
func extraKey(ownerKey string, rule *count.Rule) string {
	var part string
	switch {
	case rule.Kind == count.Concurrency:
		part = ":permits:"
	case hasLogKey(rule):
		part = ":log:"
	default:
		return ""
	}
	var id [8]byte
	var text [16]byte
	binary.BigEndian.PutUint64(id[:], rule.ID)
	hex.Encode(text[:], id[:])
	return ownerKey + part + string(text[:])
}

// hasLogKey reports whether the rule is a sliding window whose records may outgrow its owner's key.
func hasLogKey(rule *count.Rule) bool {
	return rule.Kind == count.Sliding && rule.Window > tailRecords*rule.Segment
}

// probeKey returns a scratch key in the slot of the given key.
func probeKey(key string) string { return key + ":probe" }
