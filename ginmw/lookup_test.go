package ginmw

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
)

func TestManyRunningVisitsAreAllFound(t *testing.T) {
	gin.SetMode(gin.TestMode)
	router, m := gin.New(), new(middleware)
	visits := make([]*visit, 4*len(running))
	for i := range visits {
		c := gin.CreateTestContextOnly(discard{}, router)
		c.Request = httptest.NewRequest(http.MethodGet, "/", nil)
		visits[i] = newVisit(m, c, plainRoute)
		if i%100 == 0 {
			c.Request = c.Request.Clone(t.Context())
		}
	}
	for i, v := range visits {
		if visitOf(v.gin) != v {
			t.Fatalf("visit %d was lost", i)
		}
		v.leave()
	}
	for i := range running {
		if running[i].first != nil {
			t.Fatalf("list %d still holds a visit", i)
		}
	}
}
