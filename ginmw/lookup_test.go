package ginmw

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
)

func TestMoreVisitsThanSlotsAreAllFound(t *testing.T) {
	gin.SetMode(gin.TestMode)
	router, m := gin.New(), new(middleware)
	visits := make([]*visit, 2*len(running))
	for i := range visits {
		c := gin.CreateTestContextOnly(discard{}, router)
		c.Request = httptest.NewRequest(http.MethodGet, "/", nil)
		visits[i] = newVisit(m, c, plainRoute)
		c.Request = c.Request.WithContext(context.Background())
	}
	for i, v := range visits {
		if visitOf(v.gin) != v {
			t.Fatalf("visit %d was lost", i)
		}
		v.leave()
	}
	for i := range running {
		if running[i].Load() != nil {
			t.Fatalf("slot %d still holds a visit", i)
		}
	}
}
