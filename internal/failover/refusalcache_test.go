package failover

import (
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

func TestTheCacheLetsGoOfRefusalsThatAreTooOldToRepeat(t *testing.T) {
	inBubble(t, FailLocal, func(t *testing.T, r *rig) {
		refuse := func(name string) {
			op := r.op(3)
			op.Charges[0].Owner.Name = name
			r.Take(op)
		}
		held := func() (n int) {
			for i := range r.refusals.slots {
				if r.refusals.slots[i].Load() != nil {
					n++
				}
			}
			return n
		}
		for i := range 1000 {
			refuse(fmt.Sprint(i))
		}
		time.Sleep(count.Duration(repeatWindow - 1))
		if refuse("soon"); held() < 500 {
			t.Fatalf("only %d recent refusals are held", held())
		}
		time.Sleep(time.Microsecond)
		if refuse("soon"); held() != 1 {
			t.Errorf("%d refusals are held, want only the recent one", held())
		}
	})
}
