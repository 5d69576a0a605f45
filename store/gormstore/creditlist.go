package gormstore

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/tiers"
)

// A CreditBalance is a stored credit, and what has become of it. It trails the live
// counter by about a second.
type CreditBalance struct {
	Customer tiers.Customer
	// Credit is as it was added. A barred ID has nothing but the ID.
	Credit
	// Spent is how many of its units have been used.
	Spent int64
	// Left is how many can still be spent, which is zero unless the credit is live.
	Left  int64
	State CreditState
	// Added is when the credit was stored. It is zero for a barred ID.
	Added time.Time
	// Voided is when it was voided or its ID was barred, and zero otherwise.
	Voided time.Time
}

// A CreditState says whether a credit can be spent and, if not, why.
type CreditState string

// The states. A credit is in the first of them that holds.
const (
	CreditBarred  CreditState = "barred"  // the ID was voided before any credit had it
	CreditVoided  CreditState = "voided"  // what was left has been taken back
	CreditSpent   CreditState = "spent"   // all of it has been used
	CreditExpired CreditState = "expired" // what was left has lapsed
	CreditLive    CreditState = "live"    // something is left
)

// A CreditQuery picks credits. Its zero fields match everything.
type CreditQuery struct {
	Customer tiers.Customer
	// ID and Limit are as in [Credit].
	ID, Limit string
	// Live picks the credits that have something left.
	Live bool
	Page Page
}

// Credits lists credits with their balances, and barred IDs, newest first.
func (s *Store) Credits(ctx context.Context, q CreditQuery) (credits []CreditBalance, next string, err error) {
	after, err := q.Page.key(0, 1)
	if err != nil {
		return nil, "", wrap("listing credits", err)
	}
	limit, now := catalogtext.Name(q.Limit), time.Now().UnixMicro()
	if impossible := q.ID != "" && checkCreditID(q.ID) != nil || q.Limit != "" && checkQuotaName(limit) != nil; impossible {
		return nil, "", nil // no row has such a value, and not every database could compare it
	}
	where := customerFilter(q.Customer)
	if q.ID != "" {
		where = where.and("credit_id = ?", q.ID)
	}
	if limit != "" {
		where = where.and("limit_name = ?", limit)
	}
	if q.Live {
		where = liveCredits(where, now)
	}
	if after != nil {
		where = where.and("id < ?", after...)
	}
	var rows []creditRow
	err = s.db.read(ctx, func(t *tx) (err error) {
		rows, err = t.selectCredits(where, " ORDER BY id DESC"+q.Page.limit())
		return err
	})
	if err != nil {
		return nil, "", wrap("listing credits", err)
	}
	rows, next = cutToPage(q.Page, rows, func(c creditRow) []string { return []string{digits(c.id)} })
	for _, c := range rows {
		credits = append(credits, c.balanceAt(now))
	}
	return credits, next, nil
}

// balanceAt converts the row to the exported type.
func (c creditRow) balanceAt(now int64) CreditBalance {
	timeUnless := func(micros, none int64) time.Time {
		if micros == none {
			return time.Time{}
		}
		return time.UnixMicro(micros).UTC()
	}
	b := CreditBalance{
		Customer: c.customer, Spent: c.spent, Added: timeUnless(c.addedAt, 0), Voided: timeUnless(c.voidedAt, 0),
		Credit: Credit{ID: c.creditID, Limit: c.limit, Amount: c.amount, Expires: timeUnless(c.expires, neverExpires), Note: c.note},
	}
	switch {
	case c.barred():
		b.State, b.Added = CreditBarred, time.Time{}
	case c.voidedAt != 0:
		b.State = CreditVoided
	case c.spent >= c.amount:
		b.State = CreditSpent
	case c.expires <= now:
		b.State = CreditExpired
	default:
		b.State, b.Left = CreditLive, c.amount-c.spent
	}
	return b
}
