package ginmw

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/limiter"
)

const problemTypes = "https://iana.org/assignments/http-problem-types#"

// A problem is an RFC 9457 body.
type problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
}

func (p problem) send(c *gin.Context) {
	if p.Type == "" {
		p.Type, p.Title = "about:blank", http.StatusText(p.Status)
	}
	body, _ := json.Marshal(p) // strings and numbers cannot fail
	c.Header("Cache-Control", "no-store")
	// An earlier middleware may have set another type, which Data would keep.
	c.Header("Content-Type", "application/problem+json")
	c.Data(p.Status, "application/problem+json", body)
	c.Abort()
}

func (m *middleware) refuse(c *gin.Context, t *engine.Ticket) {
	var d limiter.Decision
	t.Describe(&d)
	var detail string
	switch {
	case d.RetryAfter > 0:
		wait := strconv.FormatInt(seconds(d.RetryAfter.Microseconds()), 10)
		c.Header("Retry-After", wait)
		detail = "The limit " + d.Limit.Name + " has no room for this request. Retry in " + wait + " s."
	case d.Limit.Amount == 0:
		detail = "The limit " + d.Limit.Name + " allows nothing, so this request can never fit."
	default:
		detail = fmt.Sprintf("This request costs %d and the limit %s allows %d, so it can never fit.",
			t.Cost, d.Limit.Name, d.Limit.Amount)
	}

	if m.OnRejected == nil {
		problem{problemTypes + "quota-exceeded", "Quota exceeded", http.StatusTooManyRequests, detail, d.Violated}.send(c)
		return
	}
	c.Header("Cache-Control", "no-store")
	c.Status(http.StatusTooManyRequests)
	c.Abort()
	m.OnRejected(c, d)
}

func refuseAnonymous(c *gin.Context, presentedToken bool) {
	challenge, detail := `Bearer realm="api"`, "This route needs a signed-in caller."
	if presentedToken {
		challenge, detail = challenge+`, error="invalid_token"`, "The token is not valid."
	}
	c.Header("WWW-Authenticate", challenge)
	problem{Status: http.StatusUnauthorized, Detail: detail}.send(c)
}

func refuseUnavailable(c *gin.Context) {
	c.Header("Retry-After", "1")
	problem{
		Type: problemTypes + "temporary-reduced-capacity", Title: "Temporarily reduced capacity",
		Status: http.StatusServiceUnavailable, Detail: "The request cannot be served right now. Retry in 1 s.",
	}.send(c)
}

func refuseUnknownPolicy(c *gin.Context, policy string) {
	problem{
		Status: http.StatusInternalServerError,
		Detail: fmt.Sprintf("This route names the rate limit policy %q, which the catalog lacks. Add it, or correct the route. "+
			"In Gin's release mode the tier's limits would apply instead.", policy),
	}.send(c)
}
