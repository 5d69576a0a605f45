package admin

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
)

//go:embed openapi.yaml static templates
var files embed.FS

func serveFile(name, contentType string) handler {
	return func(r *request) error {
		data, err := files.ReadFile(name)
		if err == nil {
			r.gin.Data(http.StatusOK, contentType, data)
		}
		return err
	}
}

func parsePages() (map[string]*template.Template, error) {
	functions := template.FuncMap{
		"visible": visible, "grouped": grouped, "plural": plural, "moment": moment, "capital": capital,
		"describe": catalogtext.Describe, "traits": traits, "rate": rate,
		"kind": customerKind, "id": customerID, "overrideName": overrideName, "newMeter": newMeter,
		"customerLink": customerLink, "callerLink": callerLink, "editLink": editLink, "historyLink": historyLink,
		"relative": func(t time.Time) string { return relative(t, time.Now()) },
		"stamp":    func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	}
	names, err := fs.Glob(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	pages := map[string]*template.Template{}
	for _, name := range names {
		page, err := template.New("").Funcs(functions).ParseFS(files, "templates/shared/*.html", name)
		if err != nil {
			return nil, fmt.Errorf("admin: reading the console's templates: %w", err)
		}
		pages[strings.TrimSuffix(path.Base(name), ".html")] = page
	}
	return pages, nil
}

// A frame is what every page has around its own content.
type frame struct {
	Title string
	// Section is the link to mark in the navigation.
	Section string
	// Alert says why something failed, and Notice that something worked.
	Alert, Notice string

	Actor      string
	Authorized bool
}

func (f *frame) framing() *frame { return f }

type view interface{ framing() *frame }

// An outcome is passed in a redirect. Its text is fixed here, so that a link
// cannot put words in the console's mouth.
type outcome string

const (
	outcomeSaved   outcome = "saved"
	outcomeDeleted outcome = "deleted"
	outcomeGranted outcome = "granted"
	outcomeReset   outcome = "reset"
	outcomeUndone  outcome = "undone"
)

var notices = map[outcome]string{
	outcomeSaved:   "Saved. Every instance has it within 2 seconds.",
	outcomeDeleted: "Deleted. The history can bring it back.",
	outcomeGranted: "Granted. Every instance has it within 2 seconds, and it ends by itself.",
	outcomeReset:   "Usage was reset. Every instance follows within 2 seconds.",
	outcomeUndone:  "Rolled back. Every instance has it within 2 seconds.",
}

func (s *server) render(r *request, status int, page string, v view) error {
	f := v.framing()
	f.Actor, f.Authorized = r.actor, r.authorized
	if status == http.StatusOK {
		f.Notice = notices[outcome(r.query.Get("done"))]
	}
	var html bytes.Buffer
	if err := s.pages[page].ExecuteTemplate(&html, "layout", v); err != nil {
		return fail(http.StatusInternalServerError, "The page could not be drawn (%v); please report this as a bug.", err)
	}
	r.gin.Data(status, "text/html; charset=utf-8", html.Bytes())
	return nil
}

type failurePage struct {
	frame
	Detail string
}

func (s *server) showFailure(r *request, f *failure) {
	if s.render(r, f.status, "failure", &failurePage{frame{Title: http.StatusText(f.status)}, f.detail}) != nil {
		r.gin.String(f.status, "%s", f.detail)
	}
}

// redirect keeps the target relative, which http.Redirect would not.
func redirect(r *request, target link) error {
	r.gin.Header("Location", target.String())
	r.gin.Status(http.StatusSeeOther)
	return nil
}
