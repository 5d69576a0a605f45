package ginmw

import (
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"
)

// running is how handlers find their visit. Putting it in the gin.Context or in
// the request's context would cost as much as all the rest of the limiter.
//
// Visits are listed under the address of the request's header map, which stays
// the same through gin.Context.Copy, HandleContext and Request.WithContext.
var running [1 << runningBits]visitList

const runningBits = 9

// A visitList has its newest visit first.
type visitList struct {
	mu    sync.Mutex
	first *visit
}

// A listing's key and next are guarded by the lock of its list.
type listing struct {
	key  uintptr
	next *visit
	// lent is set once another gin.Context has found the visit. That one may be
	// on another goroutine, and so the visit is never reused.
	lent atomic.Bool
}

type seenKey struct{}

func addressOf(h http.Header) uintptr { return reflect.ValueOf(h).Pointer() }

// spread hashes an address to a number of so many bits.
func spread(address uintptr, bits int) uint64 {
	return uint64(address) * 0x9e3779b97f4a7c15 >> (64 - bits)
}

func listOf(key uintptr) *visitList { return &running[spread(key, runningBits)] }

// list also finds the outer visit. A request made in-process may share its
// parent's headers, but has a response of its own.
func (v *visit) list() {
	if v.route.mounts > 1 {
		// The request may have been cloned since an earlier mount saw it.
		if _, seen := v.gin.Get(seenKey{}); seen {
			v.outer = visitOf(v.gin)
		}
		v.gin.Set(seenKey{}, true)
	}
	v.key = addressOf(v.request.Header)
	l := listOf(v.key)
	l.mu.Lock()
	for other := l.first; other != nil && v.outer == nil; other = other.next {
		if other.key == v.key && (other.gin == v.gin || addressOf(other.header) == addressOf(v.header)) {
			v.outer = other
		}
	}
	v.next, l.first = l.first, v
	l.mu.Unlock()
}

func (v *visit) unlist() {
	l := listOf(v.key)
	l.mu.Lock()
	link := &l.first
	for *link != v {
		link = &(*link).next
	}
	*link = v.next
	l.mu.Unlock()
}

// visitOf returns the innermost visit of a request that is still running, or nil.
func visitOf(c *gin.Context) *visit {
	if c.Request == nil {
		return nil
	}
	key := addressOf(c.Request.Header)
	if v := listOf(key).own(c); v != nil {
		return v
	}
	if v := listOf(key).lend(key); v != nil {
		return v
	}
	return search(c)
}

// search is for a request that a middleware has cloned, headers and all.
func search(c *gin.Context) *visit {
	for i := range running {
		if v := running[i].own(c); v != nil {
			return v
		}
	}
	return nil
}

func (l *visitList) own(c *gin.Context) *visit {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.first
	for v != nil && v.gin != c {
		v = v.next
	}
	return v
}

func (l *visitList) lend(key uintptr) *visit {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.first
	for v != nil && v.key != key {
		v = v.next
	}
	for outer := v; outer != nil; outer = outer.outer {
		outer.lent.Store(true)
	}
	return v
}
