package memstore

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
)

func TestLikeOwnersGetDistinctHashesAndSpreadOverShards(t *testing.T) {
	var names []string
	for n := range 40 {
		names = append(names, strings.Repeat("\x00", n), strings.Repeat("a", n+1))
	}
	for i := range 20_000 {
		names = append(names, fmt.Sprint(i), fmt.Sprintf("10.0.%d.%d", i>>8, i&255), fmt.Sprint("the same start ", i, " and the same end"))
	}
	s := newStore(defaultMaxKeys)
	seen, perShard := map[uint64]bool{}, make([]int, len(s.shards))
	for _, kind := range []count.OwnerKind{count.Subject, count.Account, count.Address} {
		for _, name := range names {
			p := s.locate(count.Owner{Kind: kind, Name: name}, 1)
			if seen[p.key.owner] {
				t.Fatalf("%c %q collides", kind, name)
			}
			seen[p.key.owner] = true
			perShard[p.shard]++
		}
	}
	if least, most := slices.Min(perShard), slices.Max(perShard); most > 2*least {
		t.Errorf("shards hold from %d to %d owners", least, most)
	}
}
