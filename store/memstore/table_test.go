package memstore

import (
	"math/rand/v2"
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var tab table
	want := map[key]int64{}
	for step := range int64(60_000) {
		// Few distinct hashes, some at the end of the slots, make long runs that wrap around.
		k := key{owner: random.Uint64N(8) << 32, counter: random.Uint64N(60) - 30}
		state, used := tab.find(k), want[k]
		switch growing := step/3000%2 == 0; {
		case (state == nil) != (used == 0) || state != nil && state.Used != used:
			t.Fatalf("step %d: found %+v, want a use of %d", step, state, used)
		case state == nil && growing:
			tab.add(k, count.State{Used: step + 1})
			want[k] = step + 1
		case state != nil && (!growing || step%3 == 0):
			tab.remove(tab.index(k))
			tab.shrink()
			delete(want, k)
		}
	}
}
