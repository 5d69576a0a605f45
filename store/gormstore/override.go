package gormstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// A Patch names the fields of an override to change. A nil field is left as it
// is, and a pointer to the zero value clears it:
//
//	gormstore.Patch{Tier: new("gold")}
type Patch struct {
	Tier   *string
	Anchor *time.Time
	Note   *string
	// Limits replace the override's limits of the same name, and add the others.
	Limits []limiter.Limit
	// RemoveLimits names limits to take out, before Limits are laid on. Names
	// that the override lacks are ignored.
	RemoveLimits []string
	// IfVersion is for a patch that was worked out from the stored override. If
	// that no longer has this [Item.Version], the error is [ErrConflict].
	IfVersion *string
	// RestartPeriod makes Anchor count at once: the running monthly and yearly periods
	// that follow it close and keep their rows, and new ones start from zero. It needs
	// the lasting override, and an Anchor at most 5 minutes ahead. It acts only for an
	// Anchor later than any that has restarted the customer, so a retry is safe.
	RestartPeriod bool

	// Seats multiplies the customer's limits that are per seat. Zero clears it, which leaves one seat.
	Seats *int64
	// Next schedules a change of tier or seats, in the lasting override. A stored
	// one whose time has come is folded in before the patch is applied. One that is
	// still to come is cleared by a patch that changes Tier and leaves Next nil.
	Next *tiers.Scheduled
	// Extras replace the override's extras of the same name, and add the others.
	// Each must name a limit of some tier or policy, or of an override that can
	// apply to the customer.
	Extras []tiers.Extra
	// RemoveExtras names extras to take out, before Extras are laid on. Names
	// that the override lacks are ignored.
	RemoveExtras []string
	// Sequence is the billing system's order of events, for patches that each carry
	// the whole subscription. A patch with a lower one than the highest that this
	// override has been given changes nothing, and is no error. Zero is a number
	// like any other; to forget the highest, call [Store.ClearSequence].
	Sequence *int64
}

func (p Patch) applyTo(c *content) {
	if p.Tier != nil && catalogtext.Name(*p.Tier) != catalogtext.Name(c.Tier) {
		c.setNext(tiers.Scheduled{})
	}
	if p.Tier != nil {
		c.Tier = catalogtext.Name(*p.Tier)
	}
	if p.Seats != nil {
		c.Seats = encodeNumber(*p.Seats)
	}
	if p.Next != nil {
		c.setNext(*p.Next)
	}
	c.Extras = p.patchExtras(c.Extras)
	if p.Anchor != nil {
		c.Anchor = encodeTime(*p.Anchor)
	}
	if p.Note != nil {
		c.Note = *p.Note
	}
	c.Limits = slices.Clone(c.Limits)
	for _, name := range p.RemoveLimits {
		c.Limits = slices.DeleteFunc(c.Limits, func(row limitRow) bool { return row.name() == catalogtext.Name(name) })
	}
	for _, top := range limitRows("", p.Limits) {
		if i := slices.IndexFunc(c.Limits, func(row limitRow) bool { return row.name() == top.name() }); i >= 0 {
			c.Limits[i] = top
		} else {
			c.Limits = append(c.Limits, top)
		}
	}
}

// patchExtras returns the column of extras as the patch leaves it. A fault in an
// extra that the patch does not name stays, for validation to report.
func (p Patch) patchExtras(column string) string {
	var d decoder
	extras := d.extras(column)
	replaced := map[string]bool{}
	for _, name := range p.RemoveExtras {
		replaced[catalogtext.Name(name)] = true
	}
	extras = slices.DeleteFunc(extras, func(e tiers.Extra) bool { return replaced[e.Name] })
	for _, top := range p.Extras {
		top.Name = catalogtext.Name(top.Name)
		replaced[top.Name] = true
		if i := slices.IndexFunc(extras, func(e tiers.Extra) bool { return e.Name == top.Name }); i >= 0 {
			extras[i] = top
		} else {
			extras = append(extras, top)
		}
	}
	if slices.ContainsFunc(d.problems, func(p tiers.Problem) bool { return p.ExtraNumber == 0 || !replaced[p.Extra] }) {
		return column
	}
	return encodeExtras(extras)
}

// SetOverride changes the fields that the patch names in the customer's lasting
// override, creating it if need be, and deleting it if nothing is left in it.
// Concurrent calls all take effect, and repeating one changes nothing, so a
// billing webhook can call it.
func (s *Store) SetOverride(ctx context.Context, customer tiers.Customer, patch Patch) error {
	return s.patchOverride(ctx, overrideKey(customer, false), time.Time{}, patch)
}

// SetTemporaryOverride is [Store.SetOverride] for the override that expires,
// and also sets when it does. Nothing is kept from one that has expired.
func (s *Store) SetTemporaryOverride(ctx context.Context, customer tiers.Customer, expires time.Time, patch Patch) error {
	key := overrideKey(customer, true)
	if expires.IsZero() {
		p := key.place()
		p.Field, p.Message = "expires", "it is missing; give a time, or use SetOverride for an override that lasts"
		return wrap("setting the "+key.String(), tiers.Problems{p})
	}
	return s.patchOverride(ctx, key, expires, patch)
}

// patchOverride applies a patch to one of a customer's overrides. expires is zero
// for the lasting one.
func (s *Store) patchOverride(ctx context.Context, key Key, expires time.Time, patch Patch) error {
	if err := checkCustomer(key.Customer); err != nil {
		return wrap("setting an override", err)
	}
	return wrap("setting the "+key.String(), s.edit(ctx, func(e *editor) error {
		if stale, err := e.raiseSequence(key, patch.Sequence); stale || err != nil {
			return err
		}
		_, err := e.replace(key, func(current *content, _ *tiers.Catalog) (*content, error) {
			if patch.IfVersion != nil && *patch.IfVersion != current.version() {
				return nil, fmt.Errorf("%w: it changed after it was read; read it again and repeat the edit", ErrConflict)
			}
			// Only now that the override is locked, so that no batch of usage waits for a person who holds it.
			if err := e.restartPeriods(key, patch); err != nil {
				return nil, err
			}
			var c content
			if current != nil && (!key.Temporary || nullNumber(current.Expires).Int64 > e.now.UnixMicro()) {
				c = *current
			}
			c.Expires = encodeTime(expires)
			c.foldNext(e.now)
			patch.applyTo(&c)
			if c.Tier+c.Anchor+c.Note+c.Seats+c.NextAt+c.NextTier+c.NextSeats+c.Extras == "" && len(c.Limits) == 0 {
				return nil, nil
			}
			return &c, nil
		})
		return err
	}))
}

// DeleteOverride removes the customer's lasting override, if there is one.
func (s *Store) DeleteOverride(ctx context.Context, customer tiers.Customer) error {
	return s.deleteOverride(ctx, overrideKey(customer, false))
}

// DeleteTemporaryOverride removes the customer's override that expires, if
// there is one.
func (s *Store) DeleteTemporaryOverride(ctx context.Context, customer tiers.Customer) error {
	return s.deleteOverride(ctx, overrideKey(customer, true))
}

func (s *Store) deleteOverride(ctx context.Context, key Key) error {
	if err := checkCustomer(key.Customer); err != nil {
		return wrap("deleting an override", err)
	}
	return wrap("deleting the "+key.String(), s.edit(ctx, func(e *editor) error {
		_, err := e.replace(key, func(*content, *tiers.Catalog) (*content, error) { return nil, nil })
		return err
	}))
}

// An OverrideQuery picks overrides. Its zero fields match everything.
type OverrideQuery struct {
	Customer tiers.Customer
	Page     Page
}

// Overrides lists the overrides of accounts and then of subjects, in order,
// each customer's lasting one first. Those that have expired are included.
func (s *Store) Overrides(ctx context.Context, q OverrideQuery) (items []Item, next string, err error) {
	after, err := q.Page.key(2, 1)
	if err != nil {
		return nil, "", wrap("listing overrides", err)
	}
	var rows []overrideRow
	var stored planRows
	err = s.db.read(ctx, func(t *tx) (err error) {
		if stored, err = t.readPlans(false); err != nil {
			return err
		}
		where := customerFilter(q.Customer)
		if after != nil {
			where = t.pastKey(where, ">", []string{"subject", "account", "is_temporary"}, after)
		}
		if rows, err = t.selectOverrides(where, " ORDER BY subject, account, is_temporary"+q.Page.limit()); err != nil {
			return err
		}
		return t.attachLimits(rows, t.idsIn("override_id", idsOf(rows)), false)
	})
	if err != nil {
		return nil, "", wrap("listing overrides", err)
	}
	rows, next = cutToPage(q.Page, rows, func(row overrideRow) []string {
		return []string{escape(row.key.Customer.Subject), escape(row.key.Customer.Account), digits(row.key.isTemporaryColumn())}
	})
	plans, _ := stored.catalog()
	for _, row := range rows {
		items = append(items, row.item(plans))
	}
	return items, next, nil
}
