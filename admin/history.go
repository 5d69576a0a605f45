package admin

import (
	"net/http"
	"strconv"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const changesPerPage = 20

type changeView struct {
	gormstore.Change
	Verb, Noun, Name string
	Link             link
	Diff             []diffRow
	// Undo is empty if there is no point in trying.
	Undo string
	// UndoWrite also undoes the rest of the write, which made WriteSize changes.
	UndoWrite string
	WriteSize int64
}

// offerWrites adds UndoWrite to the first change shown of each write.
func offerWrites(views []changeView, back link) {
	for i := range views {
		v := &views[i]
		if v.Others > 0 && v.Undo != "" && (i == 0 || !views[i-1].Time.Equal(v.Time)) {
			v.UndoWrite, v.WriteSize = undoLink(v.ID, back).with("whole", "true").String(), int64(v.Others)+1
		}
	}
}

func undoLink(id int64, back link) link {
	return link{page: "rollback"}.with("id", strconv.FormatInt(id, 10)).with("back", back.String())
}

// changeViews takes the latest first.
func changeViews(changes []gormstore.Change, back link) []changeView {
	// latest holds each item's newest content, which a change must match to be undone.
	latest := map[gormstore.Key]string{}
	return convert(changes, func(c gormstore.Change) changeView {
		v := changeView{Change: c, Verb: "changed", Link: editLink(c.Key), Diff: diff(c.Before, c.After)}
		v.Noun, v.Name = keyWords(c.Key)
		switch {
		case c.Key.Kind == gormstore.KindUsage:
			v.Verb = "reset"
		case c.Undoes != 0:
			v.Verb = "rolled back"
		case c.Before == "":
			v.Verb = "created"
		case c.After == "":
			v.Verb = "deleted"
		}
		if _, newer := latest[c.Key]; !newer {
			latest[c.Key] = c.After
		}
		if c.Key.Customer != (tiers.Customer{}) {
			v.Link = customerLink(c.Key.Customer)
		} else if latest[c.Key] == "" {
			v.Link = historyLink(c.Key)
		}
		if c.Key.Kind != gormstore.KindUsage && latest[c.Key] == c.After {
			v.Undo = undoLink(c.ID, back).String()
		}
		return v
	})
}

// keyWords splits an item's name for people into the fixed part and the rest.
func keyWords(key gormstore.Key) (noun, name string) {
	switch whose := customerKind(key.Customer); {
	case key.Kind == gormstore.KindDefaultTier:
		return "the", "default tier"
	case key.Kind == gormstore.KindUsage:
		return "the usage of " + whose, customerID(key.Customer)
	case key.Kind == gormstore.KindOverride && key.Temporary:
		return "the temporary override of " + whose, customerID(key.Customer)
	case key.Kind == gormstore.KindOverride:
		return "the lasting override of " + whose, customerID(key.Customer)
	}
	return string(key.Kind), visible(key.Name)
}

type historyPage struct {
	frame
	Kind, Name     field
	Customer       tiers.Customer
	Filtered       bool
	Changes        []changeView
	First, Further string
}

func (s *server) showHistory(r *request) error {
	q, err := historyQuery(r)
	if err != nil {
		return err
	}
	q.Page.Size = changesPerPage
	changes, next, err := s.store.History(r.ctx, q)
	if err != nil {
		return listError(err)
	}
	here := r.here("history", "kind", "name", "subject", "account")
	page := &historyPage{
		frame: frame{Title: "History", Section: "history"}, Customer: q.Customer, Changes: changeViews(changes, here),
		Filtered: q.Kind != "" || q.Name != "" || q.Customer != tiers.Customer{},
		Name:     field{ID: "name", Name: "name", Label: "Tier or policy", Value: q.Name, Placeholder: "gold"},
		Kind: field{ID: "kind", Name: "kind", Label: "Changes to", Value: string(q.Kind), Options: []option{
			{"", "Everything"}, {"tier", "Tiers"}, {"policy", "Policies"}, {"override", "Overrides"},
			{"default_tier", "The default tier"}, {"usage", "Usage"},
		}},
	}
	offerWrites(page.Changes, here)
	page.First, page.Further = cursorLinks(here, q.Page.After, next)
	return s.render(r, http.StatusOK, "history", page)
}

func (s *server) rollBack(r *request) error {
	if _, err := s.undo(r, r.query.Get("id")); err != nil {
		return err
	}
	return redirect(r, r.back(link{page: "history"}).after(outcomeUndone))
}
