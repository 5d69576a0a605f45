package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// A webPage is an answer whose forms can be sent as a browser would send them.
type webPage struct {
	reply
	rig *rig
}

func (r *rig) open(target string) webPage {
	r.t.Helper()
	return webPage{send(r.t, r.router, http.MethodGet, "/admin/"+target, ""), r}
}

func (p webPage) want(status int, phrases ...string) webPage {
	p.t.Helper()
	p.reply.want(status, phrases...)
	return p
}

func (p webPage) follow() webPage {
	p.t.Helper()
	return p.rig.open(p.want(http.StatusSeeOther).header.Get("Location"))
}

type webForm struct {
	rig    *rig
	action string
	values url.Values
	// invalid names the fields that are marked as wrong.
	invalid []string
}

func attribute(n *html.Node, name string) (string, bool) {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val, true
	}
	return "", false
}

// form returns the first form whose action starts so, and that has the names
// and values given in turn.
func (p webPage) form(action string, having ...string) *webForm {
	p.t.Helper()
	root, err := html.Parse(strings.NewReader(p.body))
	must(p.t, err)
	for n := range root.Descendants() {
		if target, _ := attribute(n, "action"); n.Data == "form" && strings.HasPrefix(target, action) {
			f := &webForm{rig: p.rig, action: target, values: url.Values{}}
			for control := range n.Descendants() {
				f.read(control)
			}
			if len(having) == 0 || f.values.Get(having[0]) == having[1] {
				return f
			}
		}
	}
	p.t.Fatalf("there is no form %s %v in: %s", action, having, p.text())
	return nil
}

func (f *webForm) read(n *html.Node) {
	name, _ := attribute(n, "name")
	value, _ := attribute(n, "value")
	kind, _ := attribute(n, "type")
	_, checked := attribute(n, "checked")
	_, selected := attribute(n, "selected")
	if _, invalid := attribute(n, "aria-invalid"); invalid {
		f.invalid = append(f.invalid, name)
	}
	switch {
	case n.Data == "input" && (kind != "checkbox" || checked):
		f.values.Set(name, value)
	case n.Data == "option" && selected:
		name, _ = attribute(n.Parent, "name")
		f.values.Set(name, value)
	case n.Data == "textarea" && n.FirstChild != nil:
		f.values.Set(name, strings.ReplaceAll(n.FirstChild.Data, "\n", "\r\n"))
	}
}

// submit first sets the names and values given in turn.
func (f *webForm) submit(typed ...string) webPage {
	f.rig.t.Helper()
	for pair := range slices.Chunk(typed, 2) {
		f.values.Set(pair[0], pair[1])
	}
	got := send(f.rig.t, f.rig.router, http.MethodPost, "/admin/"+f.action, f.values.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	return webPage{got, f.rig}
}
