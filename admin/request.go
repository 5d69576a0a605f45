package admin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"net/url"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	maxBody         = 1 << 20
	defaultPageSize = 50
	maxPageSize     = 1000
)

type request struct {
	gin *gin.Context
	log *slog.Logger

	// The rest is set once the request is authorised.
	authorized bool
	actor      string
	ctx        context.Context
	query      url.Values
	now        time.Time
}

func (r *request) body(mediaType string) ([]byte, error) {
	if given, _, _ := mime.ParseMediaType(r.gin.GetHeader("Content-Type")); given != mediaType {
		return nil, fail(http.StatusUnsupportedMediaType, "The Content-Type is %s; send %s.", catalogtext.Quote(given), mediaType)
	}
	if r.gin.Request.Body == nil {
		return nil, nil
	}
	data, err := io.ReadAll(http.MaxBytesReader(r.gin.Writer, r.gin.Request.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fail(http.StatusRequestEntityTooLarge, "The body is over %d MiB; send less, or apply a catalog file instead.", maxBody>>20)
	} else if err != nil {
		return nil, badRequest("The body was cut short; send it again.")
	}
	return data, nil
}

func (r *request) form() (url.Values, error) {
	// The application's own middleware may have read the form, to check a token.
	if parsed := r.gin.Request.PostForm; len(parsed) > 0 {
		return parsed, nil
	}
	data, err := r.body("application/x-www-form-urlencoded")
	if err != nil {
		return nil, err
	}
	form, err := url.ParseQuery(string(data))
	if err != nil {
		return nil, badRequest("The form cannot be read (%v); reload the page and try again.", err)
	}
	return form, nil
}

// filter returns the customer that the query names, or the zero one.
func (r *request) filter() (tiers.Customer, error) {
	c := tiers.Customer{Subject: r.query.Get("subject"), Account: r.query.Get("account")}
	if c.Subject != "" && c.Account != "" {
		return c, badRequest("The query names both a subject and an account; give one.")
	}
	return c, nil
}

func (r *request) customer() (tiers.Customer, error) {
	c, err := r.filter()
	if c == (tiers.Customer{}) {
		return c, badRequest("The query names no customer; add subject=… or account=….")
	}
	return c, err
}

func (r *request) page() (gormstore.Page, error) {
	size, err := parameter(r, "size", func(s string) (int64, error) { return catalogtext.ParseInt(s, 1, maxPageSize) })
	if size == 0 {
		size = defaultPageSize
	}
	return gormstore.Page{Size: int(size), After: r.query.Get("after")}, err
}

// parameter returns the zero value for one that is absent.
func parameter[T bool | int64 | time.Time](r *request, name string, parse func(string) (T, error)) (T, error) {
	var value T
	var err error
	if text := r.query.Get(name); text != "" {
		if value, err = parse(text); err != nil {
			return value, badRequest("Parameter %s: %v.", name, err)
		}
	}
	return value, nil
}
