package memstore_test

import (
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/count/counttest"
	"github.com/ratelimit/ratelimit/store/memstore"
)

var inMemory = counttest.Store{
	New:    func(*testing.T, func() int64) count.Sealed { return memstore.New() },
	Bubble: true,
}

func TestConformance(t *testing.T) { counttest.Run(t, inMemory) }

func TestAgreesWithModel(t *testing.T) { counttest.RunRandom(t, inMemory, 40) }
