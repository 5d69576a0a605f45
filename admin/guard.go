package admin

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/store/gormstore"
)

const (
	requestTimeout = 20 * time.Second
	contentPolicy  = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// guard is the only way into a handler.
func (s *server) guard(handle handler, report func(*request, *failure)) gin.HandlerFunc {
	return func(c *gin.Context) {
		defer c.Abort()
		c.Header("Cache-Control", "no-store")
		r := &request{gin: c, log: s.engine.Log()}
		if s.origins.Check(c.Request) != nil {
			protect(c)
			report(r, fail(http.StatusForbidden, "The request came from another site, so nothing was changed. "+
				"Open the console itself and try again. If you did, a proxy is changing the Host header; have it forward the browser's."))
			return
		}

		name, ok := s.authorize(c)
		if c.Writer.Written() || c.Writer.Status() != http.StatusOK && (!ok || c.IsAborted()) {
			return // the authoriser has answered
		}
		protect(c)
		if !ok || c.IsAborted() {
			report(r, fail(http.StatusForbidden, "You are not allowed to do this. Sign in as an operator and try again."))
			return
		}

		ctx, cancel := context.WithTimeout(gormstore.WithActor(c.Request.Context(), name), requestTimeout)
		defer cancel()
		r.ctx, r.actor, r.authorized, r.now = ctx, name, true, time.Now().UTC()
		var err error
		if r.query, err = url.ParseQuery(c.Request.URL.RawQuery); err != nil {
			report(r, badRequest("The query cannot be read (%v); percent-encode its values.", err))
		} else if err = handle(r); err != nil {
			report(r, explainError(r, err))
		}
	}
}

// protect comes after the authoriser, whose own sign-in page may need scripts.
func protect(c *gin.Context) {
	c.Header("Content-Security-Policy", contentPolicy)
	c.Header("X-Frame-Options", "DENY")
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Referrer-Policy", "same-origin")
	c.Header("Cross-Origin-Resource-Policy", "same-origin")
}

// written puts a change in force on this instance before the answer leaves.
func (s *server) written(r *request) {
	// The write stands either way, and the limiter retries and logs a failed read.
	_ = s.engine.Refresh(r.ctx)
}
