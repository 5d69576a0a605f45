package gormstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/tiers"
)

// A Change is what one write did to one item.
type Change struct {
	// ID grows in the order in which changes were committed.
	ID   int64
	Time time.Time
	// Actor is the name given to [WithActor], if any.
	Actor string
	Key   Key
	// Before and After show the item to people, one limit to a line. Their
	// layout may change. Before is empty for a creation, After for a deletion.
	Before, After string
	// Undoes is the ID of the change that this one rolled back, or zero.
	Undoes int64
}

func (c change) shown() Change {
	return Change{Key: c.key, Before: c.before.String(), After: c.after.String()}
}

type actorKey struct{}

// WithActor returns a context whose writes appear in the history under name,
// cut to 255 bytes.
func WithActor(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, actorKey{}, name)
}

func actorOf(ctx context.Context) string {
	name, _ := ctx.Value(actorKey{}).(string)
	return plainText(name, 255)
}

// plainText makes s fit a text column.
func plainText(s string, size int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s[:min(len(s), size)], "\x00", ""), "")
}

const historyColumns = "id, changed_us, actor, kind, name, subject, account, is_temporary, before_json, after_json, undoes"

func nullID(id int64) sql.NullInt64 { return sql.NullInt64{Int64: id, Valid: id != 0} }

// A historyRow is a Change with the contents that its texts show.
type historyRow struct {
	Change
	before, after *content
}

func (t *tx) selectHistory(where condition, tail string) ([]historyRow, error) {
	var rows []historyRow
	var unreadable error
	var c Change
	var micros, slot int64
	var before, after string
	var undoes sql.NullInt64
	dest := values{&c.ID, &micros, &c.Actor, &c.Key.Kind, &c.Key.Name, identity(&c.Key.Customer.Subject),
		identity(&c.Key.Customer.Account), &slot, text(&before), text(&after), &undoes}
	err := t.each("SELECT "+historyColumns+" FROM ratelimit_history WHERE "+where.sql+tail, where.args, dest, func() {
		row := historyRow{Change: c}
		row.Time, row.Key.Temporary, row.Undoes = time.UnixMicro(micros).UTC(), slot == 1, undoes.Int64
		var errBefore, errAfter error
		row.before, errBefore = unmarshalContent(before)
		row.after, errAfter = unmarshalContent(after)
		if err := errors.Join(errBefore, errAfter); err != nil {
			unreadable = fmt.Errorf("ratelimit_history (id = %d) is damaged; restore or delete the row: %w", c.ID, err)
		}
		row.Before, row.After = row.before.String(), row.after.String()
		rows = append(rows, row)
	})
	return rows, errors.Join(err, unreadable)
}

// A HistoryQuery picks changes. Its zero fields match everything.
type HistoryQuery struct {
	Kind Kind
	// Name is a tier's or a policy's.
	Name string
	// Customer matches changes to both overrides, and usage resets.
	Customer tiers.Customer
	Page     Page
}

// History lists the changes made through any store on this database, newest
// first. Edits in plain SQL are not in it.
func (s *Store) History(ctx context.Context, q HistoryQuery) (changes []Change, next string, err error) {
	after, err := q.Page.key(0, 1)
	if err != nil {
		return nil, "", wrap("reading the history", err)
	}
	where := customerFilter(q.Customer)
	if after != nil {
		where = where.and("id < ?", after...)
	}
	if q.Kind != "" {
		where = where.and("kind = ?", escape(string(q.Kind)))
	}
	if q.Name != "" {
		where = where.and("kind IN ('tier', 'policy') AND name = ?", escape(catalogtext.Name(q.Name)))
	}
	var rows []historyRow
	err = s.db.read(ctx, func(t *tx) (err error) {
		rows, err = t.selectHistory(where, " ORDER BY id DESC"+q.Page.limit())
		return err
	})
	if err != nil {
		return nil, "", wrap("reading the history", err)
	}
	rows, next = cut(q.Page, rows, func(row historyRow) []string { return []string{digits(row.ID)} })
	for _, row := range rows {
		changes = append(changes, row.Change)
	}
	return changes, next, nil
}

// Rollback puts the item back as it was before one change, and returns the new
// change that does so. If the item is no longer as that change left it, the
// error is [ErrConflict]. For a usage reset it is [errors.ErrUnsupported].
// Otherwise Rollback fails as [Store.Put] and [Store.Delete] do.
func (s *Store) Rollback(ctx context.Context, id int64) (Change, error) {
	var made Change
	err := s.edit(ctx, func(e *editor) error {
		rows, err := e.selectHistory(condition{"id = ?", values{id}}, "")
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return ErrNotFound
		}
		old := rows[0]
		if _, err := old.Key.normal(); err != nil {
			return fmt.Errorf("%w: a change to the %s cannot be undone", errors.ErrUnsupported, old.Key)
		}
		e.undoes = id
		c, err := e.replace(old.Key, func(current *content, _ *tiers.Catalog) (*content, error) {
			if current.digest() != old.after.digest() {
				return nil, fmt.Errorf("%w: %s has changed since; roll back the later changes first, or edit it", ErrConflict, old.Key)
			}
			return old.before, nil
		})
		made = c.shown()
		made.ID, made.Time, made.Actor, made.Undoes = e.revision, e.now, e.actor, id
		return err
	})
	if err != nil {
		return Change{}, wrap(fmt.Sprintf("rolling back change %d", id), err)
	}
	return made, nil
}
