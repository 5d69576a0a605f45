package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// A failure is an error that is fit to show to an operator.
type failure struct {
	status   int
	detail   string
	problems tiers.Problems
}

func (f *failure) Error() string { return f.detail }

func fail(status int, format string, args ...any) *failure {
	return &failure{status: status, detail: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *failure {
	return fail(http.StatusBadRequest, format, args...)
}

func explainError(r *request, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if problems, ok := errors.AsType[tiers.Problems](err); ok {
		return &failure{http.StatusUnprocessableEntity, sentence(err), problems}
	}
	switch {
	case errors.Is(err, gormstore.ErrNotFound):
		return &failure{status: http.StatusNotFound, detail: sentence(err)}
	case errors.Is(err, gormstore.ErrConflict), errors.Is(err, gormstore.ErrInUse), errors.Is(err, errors.ErrUnsupported):
		return &failure{status: http.StatusConflict, detail: sentence(err)}
	case errors.Is(err, engine.ErrUnavailable):
		return fail(http.StatusServiceUnavailable, "The counters cannot be read; check Redis and try again.")
	}
	// A driver's message can name hosts and users, so it goes to the log alone.
	if r.gin.Request.Context().Err() == nil {
		r.log.ErrorContext(r.ctx, "ratelimit: an admin request failed", "route", r.gin.FullPath(), "error", err)
	}
	return fail(http.StatusServiceUnavailable, "The database failed or did not answer; the application's log has the cause. Try again.")
}

func sentence(err error) string {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "gormstore: "), "tiers: ")
	return capital(text) + "."
}

// listError tells a cursor that the store does not know from other errors.
func listError(err error) error {
	if errors.Is(err, gormstore.ErrNotFound) {
		return badRequest(`Parameter after is not a place in this list; pass the "next" of the previous page, or leave it out.`)
	}
	return err
}

type problemBody struct {
	Type   string      `json:"type"`
	Title  string      `json:"title"`
	Status int         `json:"status"`
	Detail string      `json:"detail"`
	Errors []faultBody `json:"errors,omitempty"`
}

type faultBody struct {
	Tier        string `json:"tier,omitempty"`
	Policy      string `json:"policy,omitempty"`
	Limit       string `json:"limit,omitempty"`
	LimitNumber int    `json:"limit_number,omitempty"`
	Field       string `json:"field,omitempty"`
	Message     string `json:"message"`
}

func writeProblem(r *request, f *failure) {
	body := problemBody{Type: "about:blank", Title: http.StatusText(f.status), Status: f.status, Detail: f.detail}
	for _, p := range f.problems {
		body.Errors = append(body.Errors, faultBody{p.Tier, p.Policy, p.Limit, p.LimitNumber, p.Field, p.Message})
	}
	r.gin.Header("Content-Type", "application/problem+json")
	r.gin.JSON(f.status, body)
}
