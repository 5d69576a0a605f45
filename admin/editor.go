package admin

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

var editableKinds = []gormstore.Kind{gormstore.KindTier, gormstore.KindPolicy, gormstore.KindOverride}

type editorPage struct {
	frame
	Key            gormstore.Key
	Version        string
	Action, Cancel link
	Fields         []field
	Lists          []limitList
	// Faults repeats the fields that are wrong, to link to them.
	Faults   []field
	Conflict *conflict
}

// A conflict sets what is stored now beside what the operator typed.
type conflict struct {
	Deleted bool
	// Change is the latest one recorded, or nil.
	Change *gormstore.Change
	Diff   []diffRow
}

// editorKey returns a key with only its kind for an item that is not named yet.
func editorKey(r *request, kind gormstore.Kind) (gormstore.Key, error) {
	if kind != gormstore.KindOverride {
		return gormstore.Key{Kind: kind, Name: catalogtext.Name(r.query.Get("name"))}, nil
	}
	customer, err := r.filter()
	return gormstore.Key{Kind: kind, Customer: customer, Temporary: customer != tiers.Customer{} && r.query.Get("temporary") == "true"}, err
}

// leave returns where the operator goes from an item's form.
func leave(r *request, key gormstore.Key) link {
	if key.Kind == gormstore.KindOverride {
		return r.back(link{page: "overrides"})
	}
	return link{page: "plans"}
}

func newEditorPage(r *request, d *draft, plans *tiers.Catalog, focus string) *editorPage {
	page := &editorPage{
		frame: frame{Title: "New " + string(d.key.Kind), Section: "plans"}, Key: d.key, Version: d.values.Get("version"),
		Action: editLink(d.key).with("back", r.query.Get("back")), Cancel: leave(r, d.key),
		Fields: d.ownFields(plans), Lists: d.lists(plans, focus),
	}
	if noun, name := keyWords(d.key); !d.isNew() {
		page.Title = capital(strings.TrimPrefix(noun, "the ")) + " " + name
	}
	if d.key.Kind == gormstore.KindOverride {
		page.Section = "overrides"
	}

	fields := slices.Clone(page.Fields)
	for _, list := range page.Lists {
		fields = append(fields, list.allFields()...)
	}
	unplaced := maps.Clone(d.faults)
	for _, f := range fields {
		if delete(unplaced, f.ID); f.Error != "" {
			page.Faults = append(page.Faults, f)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unplaced)) {
		page.Faults = append(page.Faults, field{ID: "main", Label: capital(name), Error: unplaced[name]})
	}
	return page
}

func (s *server) showEditor(kind gormstore.Kind) handler {
	return func(r *request) error {
		key, err := editorKey(r, kind)
		if err != nil {
			return err
		}
		plans, _, err := s.plans(r)
		if err != nil {
			return err
		}
		item := gormstore.Item{Key: key}
		if key.Name != "" {
			item, err = s.store.Get(r.ctx, key)
		} else if key.Customer != (tiers.Customer{}) {
			item, err = s.current(r, key)
		}
		if err != nil {
			return err
		}
		d := draftOf(item)
		if d.isNew() && kind != gormstore.KindOverride {
			d.addBlankRow("")
		}
		page := newEditorPage(r, d, plans, "")
		if item.Invalid != nil {
			page.Alert = "The stored rows are invalid, and the form holds what could be read. " + sentence(item.Invalid)
		}
		return s.render(r, http.StatusOK, "editor", page)
	}
}

func (s *server) submitEditor(kind gormstore.Kind) handler {
	return func(r *request) error {
		key, err := editorKey(r, kind)
		if err != nil {
			return err
		}
		form, err := r.form()
		if err != nil {
			return err
		}
		d := newDraft(key, form)
		plans, _, err := s.plans(r)
		if err != nil {
			plans = &tiers.Catalog{}
		}
		if n := len(d.customTiers()); n > len(plans.Tiers)+maxStrayTiers {
			return cmp.Or(err, error(badRequest("The form names %d tiers, and there are %d; reload the page and try again.", n, len(plans.Tiers))))
		}
		if err != nil {
			return s.keepDraft(r, d, plans, err)
		}
		if list := form.Get("add"); form.Has("add") {
			focus := rowField(list, d.addBlankRow(list), "name")
			return s.render(r, http.StatusOK, "editor", newEditorPage(r, d, plans, focus))
		}

		done, item := outcomeDeleted, gormstore.Item{Key: key}
		if form.Has("delete") {
			err = s.store.Delete(r.ctx, key, form.Get("version"))
		} else if done, item = outcomeSaved, d.read(plans); len(d.faults) == 0 {
			_, err = s.store.Put(r.ctx, item)
		} else {
			return s.render(r, http.StatusUnprocessableEntity, "editor", newEditorPage(r, d, plans, ""))
		}
		switch {
		case errors.Is(err, gormstore.ErrConflict):
			return s.showConflict(r, d, plans, item.Key)
		case err != nil:
			return s.keepDraft(r, d, plans, err)
		}
		s.written(r)
		return redirect(r, leave(r, item.Key).after(done))
	}
}

// keepDraft reports an error above the form, so that nothing typed is lost.
func (s *server) keepDraft(r *request, d *draft, plans *tiers.Catalog, err error) error {
	failed := explainError(r, err)
	page := newEditorPage(r, d, plans, "")
	page.Alert = failed.detail
	return s.render(r, failed.status, "editor", page)
}

// showConflict gives the form the stored version, so that saving it again is a
// choice made with both in view.
func (s *server) showConflict(r *request, d *draft, plans *tiers.Catalog, key gormstore.Key) error {
	stored, itemErr := s.current(r, key)
	changes, _, historyErr := s.store.History(r.ctx, gormstore.HistoryQuery{Kind: key.Kind, Name: key.Name, Customer: key.Customer})
	if err := errors.Join(itemErr, historyErr); err != nil {
		return s.keepDraft(r, d, plans, err)
	}
	d = newDraft(key, d.values)
	d.values.Set("version", stored.Version)
	c := &conflict{Deleted: stored.Version == "", Diff: diff(outline(stored), outline(d.read(plans)))}
	if i := slices.IndexFunc(changes, func(change gormstore.Change) bool { return change.Key == key }); i >= 0 {
		c.Change = &changes[i]
	}
	page := newEditorPage(r, d, plans, "")
	page.Conflict = c
	return s.render(r, http.StatusConflict, "editor", page)
}

// outline writes an item in the layout that diff reads.
func outline(item gormstore.Item) string {
	var lines []string
	add := func(label, value string, present bool) {
		if present {
			lines = append(lines, label+": "+value)
		}
	}
	addLimits := func(heading string, limits []limiter.Limit) {
		lines = append(lines, heading)
		for _, l := range limits {
			fields, pairs := catalogtext.LimitFields(l), []string{"name: " + l.Name}
			for _, key := range catalogtext.LimitKeys {
				if value, ok := fields[key]; ok && key != "name" {
					pairs = append(pairs, key+": "+value)
				}
			}
			lines = append(lines, "- {"+strings.Join(pairs, ", ")+"}")
		}
	}
	t, p, o := item.Tier, item.Policy, item.Override
	add("rank", strconv.Itoa(t.Rank), item.Key.Kind == gormstore.KindTier)
	add("unlimited", "true", t.Unlimited)
	add("skip", strings.Join(p.Skip, ", "), len(p.Skip) > 0)
	add("tier", o.Tier, o.Tier != "")
	add("anchor", catalogtext.FormatTime(o.Anchor), !o.Anchor.IsZero())
	add("expires", catalogtext.FormatTime(o.Expires), !o.Expires.IsZero())
	add("note", strconv.Quote(o.Note), o.Note != "")
	addLimits("limits:", slices.Concat(t.Limits, p.Limits, o.Limits))
	for _, tier := range slices.Sorted(maps.Keys(p.Tiers)) {
		add("unlimited for "+tier, "true", p.Tiers[tier].Unlimited)
		addLimits("limits for "+tier+":", p.Tiers[tier].Limits)
	}
	return strings.Join(lines, "\n")
}
