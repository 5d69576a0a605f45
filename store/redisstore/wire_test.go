package redisstore

import (
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
)

// The test covers the kinds that do not exist yet, up to the one that resets are
// stored under.
func TestEveryKindHasAJobOfItsOwn(t *testing.T) {
	taken := map[job]bool{jobRenew: true, jobReading: true, jobReconcile: true, jobReset: true}
	for kind := count.Kind(1); kind < resetKind; kind++ {
		j := chargeItem(actionTake, &count.Charge{Rule: &count.Rule{Kind: kind}}, 0).job
		if taken[j] {
			t.Errorf("kind %d is sent as job %d, which means something else to the script", kind, j)
		}
		taken[j] = true
	}
}
