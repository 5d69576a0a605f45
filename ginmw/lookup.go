package ginmw

import (
	"reflect"
	"sync/atomic"

	"github.com/gin-gonic/gin"
)

// A handler finds its visit in two ways, since each has a gap. The request's
// context survives gin.Context.Copy, but a later middleware may replace it. The
// gin.Context itself cannot be replaced, but its Set costs a third of the whole
// request, so running visits are published in this table instead, and Set is
// only for one whose slot is taken.
var running [4096]atomic.Pointer[visit]

func slotOf(c *gin.Context) *atomic.Pointer[visit] {
	const spread = 0x9e3779b97f4a7c15
	return &running[uint64(reflect.ValueOf(c).Pointer())*spread>>52]
}

// visitOf returns the request's innermost visit, or nil.
func visitOf(c *gin.Context) *visit { return findVisit(c, slotOf(c)) }

func findVisit(c *gin.Context, slot *atomic.Pointer[visit]) *visit {
	if v := slot.Load(); v != nil && v.gin == c {
		return v
	}
	if set, ok := c.Get(visitKey{}); ok {
		return set.(*visit)
	}
	if c.Request == nil {
		return nil
	}
	v, _ := c.Request.Context().Value(visitKey{}).(*visit)
	return v
}

func (v *visit) publish(slot *atomic.Pointer[visit]) {
	if last := slot.Load(); (last == nil || last.gin == v.gin) && slot.CompareAndSwap(last, v) {
		v.slot, v.displaced = slot, last
	} else {
		v.gin.Set(visitKey{}, v)
	}
}

func (v *visit) withdraw() {
	if v.slot != nil {
		v.slot.Store(v.displaced)
	}
}
