package httpanswer

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/result"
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

func (p problem) write(w http.ResponseWriter) {
	if p.Type == "" {
		p.Type, p.Title = "about:blank", http.StatusText(p.Status)
	}
	body, _ := json.Marshal(p) // strings and numbers cannot fail
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	writeBody(w, p.Status, "application/problem+json", body)
}

// writeBody sends an answer that is about one caller, and so must not be cached.
func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has left
}

func retrySeconds(d limiter.Decision) string {
	return strconv.FormatInt(count.Seconds(d.RetryAfter.Microseconds()), 10)
}

// RefusalHeaders sets the headers that every refusal has, whoever writes its body.
func RefusalHeaders(header http.Header, d limiter.Decision) {
	header.Set("Cache-Control", "no-store")
	if d.RetryAfter > 0 {
		header.Set("Retry-After", retrySeconds(d))
	} else {
		header.Del("Retry-After")
	}
}

// Refused answers 429. The body names no hidden limit.
func Refused(w http.ResponseWriter, r *result.Result) {
	d := r.Decision()
	shown := slices.DeleteFunc(slices.Clone(d.Violated), func(name string) bool {
		return !slices.ContainsFunc(d.Limits, func(l limiter.LimitStatus) bool { return l.Name == name })
	})
	RefusalHeaders(w.Header(), d)
	problem{problemTypes + "quota-exceeded", "Quota exceeded", http.StatusTooManyRequests, explain(r, d), shown}.write(w)
}

// explain says why a request was refused.
func explain(r *result.Result, d limiter.Decision) string {
	switch limit, meter, need, found := r.NeverFits(); {
	case d.RetryAfter > 0 && d.Limit.Name != "":
		return "The limit " + d.Limit.Name + " has no room for this request. Retry in " + retrySeconds(d) + " s."
	case d.RetryAfter > 0:
		return "There is no room for this request. Retry in " + retrySeconds(d) + " s."
	case !found:
		return "This request can never fit."
	case limit.Amount == 0:
		return "The limit " + limit.Name + " allows nothing, so this request can never fit."
	case need == count.MaxCost: // the real figure is not kept
		return "This request is too large for the limit " + limit.Name + ", so it can never fit."
	case meter != "":
		return fmt.Sprintf("This request needs %d %s and the limit %s allows %d, so it can never fit.", need, meter, limit.Name, limit.Amount)
	default:
		return fmt.Sprintf("This request costs %d and the limit %s allows %d, so it can never fit.", need, limit.Name, limit.Amount)
	}
}

// Denied answers 403 to a caller whose plan does not include the route.
func Denied(w http.ResponseWriter) {
	w.Header().Del("Retry-After")
	problem{Status: http.StatusForbidden, Detail: "Your plan does not include this request."}.write(w)
}

// UnknownChoice answers 400 to a client who chose a policy that the catalog lacks.
// It does not repeat the client's text.
func UnknownChoice(w http.ResponseWriter) {
	problem{Status: http.StatusBadRequest, Detail: "The request asks for something that this API does not offer. Check the names in it."}.write(w)
}

// Anonymous answers 401 to a caller who sent no token, or one that is not valid.
func Anonymous(w http.ResponseWriter, presentedToken bool) {
	challenge, detail := `Bearer realm="api"`, "This route needs a signed-in caller."
	if presentedToken {
		challenge, detail = challenge+`, error="invalid_token"`, "The token is not valid."
	}
	w.Header().Set("WWW-Authenticate", challenge)
	problem{Status: http.StatusUnauthorized, Detail: detail}.write(w)
}

// Unavailable answers 503 when the limiter cannot decide.
func Unavailable(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	problem{
		Type: problemTypes + "temporary-reduced-capacity", Title: "Temporarily reduced capacity",
		Status: http.StatusServiceUnavailable, Detail: "The request cannot be served right now. Retry in 1 s.",
	}.write(w)
}

// UnknownPolicy answers 500 on a route whose policy the catalog lacks.
func UnknownPolicy(w http.ResponseWriter, policy string) {
	problem{
		Status: http.StatusInternalServerError,
		Detail: fmt.Sprintf("This route names the rate limit policy %q, which the catalog lacks. Add it, or correct the route. "+
			"In Gin's release mode the tier's limits would apply instead.", policy),
	}.write(w)
}
