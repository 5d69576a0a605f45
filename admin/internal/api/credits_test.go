package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testrig/adminrig"
)

const topUp = `{"id":"inv/1 &=","limit":"monthly","amount":5e4,"expires":"2999-01-01","note":"top-up"}`

func TestAddingListingAndVoidingCredits(t *testing.T) {
	r := adminrig.New(t)
	void := "/credits/void?account=acme&id=" + url.QueryEscape("inv/1 &=")
	for range 2 {
		r.API(post, "/credits?account=acme", topUp).Want(http.StatusOK,
			`"account":"acme"`, `"limit":"monthly","amount":50000,"expires":"2999-01-01T00:00:00Z","note":"top-up","spent":0,"left":50000,"state":"live"`)
	}
	r.API(post, "/credits?account=acme", `{"id":"inv/1 &=","limit":"monthly","amount":1}`).Want(http.StatusConflict, "the amount 50,000")
	r.API(post, "/credits?subject="+url.QueryEscape(adminrig.Awkward), `{"id":"b","limit":"monthly","amount":1,"expires":null}`).Want(http.StatusOK, `"base64":true`)
	for range 2 {
		r.API(post, void, "").Want(http.StatusOK, `"left":0,"state":"voided"`)
	}
	r.API(post, "/credits/void?account=acme&id=early", "").Want(http.StatusOK, `"state":"barred"`)
	r.API(post, "/credits?account=acme", `{"id":"early","limit":"monthly","amount":1}`).Want(http.StatusOK, `"left":0,"state":"barred"`)

	r.API(get, "/credits?size=2", "").Want(http.StatusOK, `"id":"early"`, `"id":"b"`, `"next"`).WantNo("top-up")
	r.API(get, "/credits?account=acme&limit=monthly", "").Want(http.StatusOK, "top-up").WantNo(`"id":"b"`)
	r.API(get, "/credits?live=true", "").Want(http.StatusOK, `"id":"b"`).WantNo("acme")
	r.API(get, "/credits?id=none", "").Want(http.StatusOK, `{"items":[]}`)
	r.API(get, "/credits?after=nonsense", "").Want(http.StatusBadRequest)

	r.API(get, "/history?kind=credit&size=1", "").Want(http.StatusOK, `"actor":"`+adminrig.Operator+`","kind":"credit","name":"early","account":"acme"`)
	r.API(post, fmt.Sprintf("/history/%d/rollback", r.Changes()[0].ID), "").Want(http.StatusConflict, "cannot be undone")
	r.API(put, "/tiers/free", tierOf(1), "If-Match", "*").Want(http.StatusUnprocessableEntity) // a policy skips its shadow quota
	r.API(del, "/policies/billing", "", "If-Match", "*").Want(http.StatusNoContent)
	r.API(put, "/tiers/free", tierOf(1), "If-Match", "*").Want(http.StatusOK)
	r.API(put, "/tiers/gold", tierOf(1), "If-Match", "*").Want(http.StatusConflict, "has credits left")
}

func TestBadCreditsChangeNothing(t *testing.T) {
	r := adminrig.New(t)
	before := len(r.Changes())
	for body, field := range map[string]string{
		`{"limit":"monthly","amount":1}`:                                 "id",
		`{"id":7,"limit":"monthly","amount":1}`:                          "id",
		`{"id":"a","limit":"burst","amount":1}`:                          "limit",
		`{"id":"a","limit":"monthly"}`:                                   "amount",
		`{"id":"a","limit":"monthly","amount":-1}`:                       "amount",
		`{"id":"a","limit":"monthly","amount":1.5}`:                      "amount",
		`{"id":"a","limit":"monthly","amount":1e30}`:                     "amount",
		`{"id":"a","limit":"monthly","amount":5,"amount":500}`:           "amount",
		`{"id":"a","limit":"monthly","amount":1,"expires":"2001-01-01"}`: "expires",
		`{"id":"a","limit":"monthly","amount":1,"expires":"soon"}`:       "expires",
		`{"id":"a","limit":"monthly","amount":1,"expiry":"2999-01-01"}`:  "expiry",
	} {
		r.API(post, "/credits?account=acme", body).Want(http.StatusUnprocessableEntity, `"field":"`+field+`"`)
	}
	for _, body := range []string{"", "[]", "{", "{\"id\":\"\xff\",\"limit\":\"monthly\",\"amount\":1}"} {
		r.API(post, "/credits?account=acme", body, "Content-Type", "application/json").Want(http.StatusBadRequest)
	}
	r.API(post, "/credits", topUp).Want(http.StatusBadRequest, "names no customer")
	r.API(post, "/credits/void?account=acme", "").Want(http.StatusBadRequest, "names no credit")
	r.API(post, "/credits/void?account=acme&id=%00", "").Want(http.StatusUnprocessableEntity, "not text")
	if after := len(r.Changes()); after != before {
		t.Errorf("the history grew from %d to %d changes", before, after)
	}
}

func TestAFixedCatalogTakesNoCreditsOrPatches(t *testing.T) {
	r := adminrig.New(t)
	catalog, err := r.Store.Catalog(t.Context())
	adminrig.Must(t, err)
	r.Limiter, err = ratelimit.New(t.Context(), ratelimit.Config{Tiers: catalog})
	adminrig.Must(t, err)
	defer r.Limiter.Close()
	r.Router = gin.New()
	adminrig.Must(t, admin.Mount(r.Router.Group("/admin"), r.Config()))

	r.API(post, "/credits?account=acme", topUp).Want(http.StatusConflict, "fixed catalog")
	r.API(patch, annLasting, `{"seats":2}`).Want(http.StatusConflict, "fixed catalog")
	r.API(get, annLasting, "").Want(http.StatusNotFound)
	r.API(get, "/credits", "").Want(http.StatusOK, `{"items":[]}`)
}
