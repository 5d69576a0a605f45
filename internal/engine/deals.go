package engine

import (
	"hash/maphash"
	"maps"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// maxOverrides is how many can apply at once: an account's two and a subject's two.
const maxOverrides = 4

const dealShards = 256

var hashSeed = maphash.MakeSeed()

// A deal is a customer's lasting override and then the temporary one. Either may be nil.
type deal [2]*tiers.Override

// deals is an immutable index of overrides. It is split so that one change
// copies a small part of it.
type deals struct {
	shards [dealShards]map[tiers.Customer]deal
	size   int
}

func dealShard(c tiers.Customer) uint64 {
	if c.Subject != "" {
		return maphash.String(hashSeed, c.Subject) % dealShards
	}
	return maphash.String(hashSeed, c.Account) % dealShards
}

func (d *deals) of(c tiers.Customer) deal { return d.shards[dealShard(c)][c] }

// with returns a copy that has the changes.
func (d deals) with(changes []feed.OverrideChange) deals {
	var copied [dealShards]bool
	for _, change := range changes {
		i := dealShard(change.Customer)
		if !copied[i] {
			shard := make(map[tiers.Customer]deal, len(d.shards[i]))
			maps.Copy(shard, d.shards[i])
			d.shards[i], copied[i] = shard, true
		}
		shard := d.shards[i]
		pair := shard[change.Customer]
		if change.Temporary {
			pair[1] = change.Override
		} else {
			pair[0] = change.Override
		}
		d.size -= len(shard)
		if pair == (deal{}) {
			delete(shard, change.Customer)
		} else {
			shard[change.Customer] = pair
		}
		d.size += len(shard)
	}
	return d
}
