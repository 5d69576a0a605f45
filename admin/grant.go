package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const day = 24 * time.Hour

// A grantForm raises one limit for a while, through the temporary override.
type grantForm struct {
	Action         link
	Limit, Version string
	For            tiers.Customer
	// Basis spells the grantee and the limit that the operator is shown.
	Basis string
	// Shared is the temporary override in force, whose expiry the grant shares.
	Shared                    *tiers.Override
	Amount, Until, Date, Note field
	Open                      bool
}

// grantee returns whose override would take effect on the limit.
func (st *standing) grantee(l *limitStanding) tiers.Customer {
	beatsAccount := l.Override != nil && l.Override.Subject != ""
	if st.Caller.Subject == "" || l.Owner.Kind == count.Account && !beatsAccount {
		return tiers.Customer{Account: st.Caller.Account}
	}
	return tiers.Customer{Subject: st.Caller.Subject}
}

// A preset is a way to say when a grant ends.
type preset struct {
	option
	end time.Time
}

// presets starts with the default, which leaves an earlier grant's end alone.
func presets(now time.Time, temporary overrideView) []preset {
	friday := now.Truncate(day).AddDate(0, 0, int(time.Friday-now.Weekday()+7)%7)
	now = now.Truncate(time.Second)
	list := []preset{
		{option{"day", "For one day"}, now.Add(day)},
		{option{"hour", "For one hour"}, now.Add(time.Hour)},
		{option{"friday", "Through Friday " + friday.Format("2 Jan")}, friday.Add(day)},
		{option{"week", "For one week"}, now.Add(7 * day)},
		{option{"month", "For 30 days"}, now.Add(30 * day)},
	}
	if end := temporary.Override.Expires; end.After(now) {
		list = slices.Insert(list, 0, preset{option{"keep", "As now, to " + end.Format("2 Jan 15:04")}, end})
	}
	return list
}

func newGrantForm(r *request, id string, l *limitStanding, temporary overrideView, page *customerPage) *grantForm {
	choices := presets(r.now, temporary)
	suggested := min(max(2*l.Limit.Amount, l.Status.Used+l.Limit.Amount, l.need()), limiter.MaxAmount)
	f := &grantForm{
		Action: link{"grant", page.Shown.query}.with("back", r.back(page.Here).String()),
		Limit:  l.Limit.Name, Version: temporary.Version, For: temporary.Key.Customer, Basis: basis(temporary.Key.Customer, l.Limit),
		Amount: field{ID: id + "-amount", Name: "amount", Label: "New limit", Value: strconv.FormatInt(suggested, 10), Numeric: true},
		Until: field{ID: id + "-until", Name: "until", Label: "How long", Value: choices[0].Value,
			Options: convert(choices, func(p preset) option { return p.option })},
		Date: field{ID: id + "-date", Name: "date", Label: "Or through (UTC)", Type: "date"},
		Note: field{ID: id + "-note", Name: "note", Label: "Note", Placeholder: "Ticket or reason"},
	}
	if temporary.Version != "" && !temporary.Expired {
		f.Shared = &temporary.Override
	}
	return f
}

// basis is percent-encoded, so that a form field keeps every byte.
func basis(grantee tiers.Customer, l limiter.Limit) string {
	fields := url.Values{"subject": {grantee.Subject}, "account": {grantee.Account}}
	for key, value := range catalogtext.LimitFields(l) {
		fields.Set(key, value)
	}
	return fields.Encode()
}

func (s *server) grant(r *request) error {
	form, err := r.form()
	if err != nil {
		return err
	}
	page, err := s.customerPage(r)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(page.Rows, func(row limitRow) bool { return row.Grant != nil && row.Limit.Name == form.Get("limit") })
	if i < 0 {
		page.Alert = cmp.Or(page.Alert, fmt.Sprintf("The limit %s no longer applies to this customer, so nothing was granted. "+
			"Here is what applies now.", catalogtext.Quote(form.Get("limit"))))
		return s.render(r, http.StatusConflict, "customer", page)
	}
	f, temporary := page.Rows[i].Grant, page.party(page.Rows[i].Grant.For).Temporary
	for _, typed := range []*field{&f.Amount, &f.Until, &f.Date, &f.Note} {
		typed.Value = form.Get(typed.Name)
	}

	status := http.StatusUnprocessableEntity
	page.Alert = "Nothing was granted. Correct the marked field."
	if form.Get("basis") != f.Basis {
		status, page.Alert = http.StatusConflict, "This limit, or whose it is, changed while you had the page open, so nothing was granted. "+
			"The page now shows what applies, and what you typed is kept."
	} else if item, ok := f.read(r.now, page.Rows[i].Limit, temporary); ok {
		item.Version = form.Get("version")
		if _, err = s.store.Put(r.ctx, item); err == nil {
			s.written(r)
			return redirect(r, r.back(page.Here).after(outcomeGranted))
		}
		failed := explainError(r, err)
		status, page.Alert = failed.status, failed.detail
		if errors.Is(err, gormstore.ErrConflict) {
			page.Alert = "Someone changed this customer's temporary override while you had the page open, so nothing was granted. " +
				"The page now shows their change, and what you typed is kept."
		}
	}
	f.Open = true
	return s.render(r, status, "customer", page)
}

// read returns the temporary override with the grant in it, or marks the
// fields that are wrong.
func (f *grantForm) read(now time.Time, l limiter.Limit, temporary overrideView) (gormstore.Item, bool) {
	item := gormstore.Item{Key: temporary.Key}
	if !temporary.Expired {
		item.Override = temporary.Override
	}
	o := &item.Override

	if amount, err := catalogtext.ParseAmount(f.Amount.Value); err != nil {
		f.Amount.Error = err.Error()
	} else {
		l = withAmount(l, amount)
		for _, fault := range catalogtext.CheckLimit(l) {
			f.Amount.Error = fault.Message
		}
	}
	o.Limits = append(slices.DeleteFunc(slices.Clone(o.Limits), func(old limiter.Limit) bool { return old.Name == l.Name }), l)

	choices := presets(now, temporary)
	chosen := slices.IndexFunc(choices, func(p preset) bool { return p.Value == f.Until.Value })
	last, err := time.Parse(time.DateOnly, catalogtext.Trim(f.Date.Value))
	switch {
	case f.Date.Value == "" && chosen < 0:
		f.Until.Error = "that choice is no longer offered; pick another"
	case f.Date.Value == "":
		o.Expires = choices[chosen].end
	case err != nil:
		f.Date.Error = catalogtext.Quote(f.Date.Value) + " is not a date; write one such as " + now.Format(time.DateOnly)
	case !last.Add(day).After(now):
		f.Date.Error = "that day is over; pick today or later"
	default:
		o.Expires = last.Add(day)
	}

	// The earlier note explains the rest of the override, so it stays.
	if note := catalogtext.Trim(f.Note.Value); o.Note == "" {
		o.Note = note
	} else if note != "" && note != o.Note {
		o.Note += "; " + note
	}
	return item, f.Amount.Error+f.Until.Error+f.Date.Error == ""
}

// withAmount scales a bucket's refill too. Otherwise a grant would allow one
// larger burst, and no more traffic.
func withAmount(l limiter.Limit, amount int64) limiter.Limit {
	if l.Refill != 0 && l.Amount != 0 {
		scaled := math.Ceil(float64(l.Refill) * float64(amount) / float64(l.Amount))
		l.Refill = int64(min(max(scaled, 1), limiter.MaxAmount))
	}
	l.Amount = amount
	return l
}
