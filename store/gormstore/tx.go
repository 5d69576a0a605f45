package gormstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// values are a statement's arguments, as database/sql takes them.
type values = []any

// A tx runs statements, written with "?", inside one transaction.
type tx struct {
	ctx  context.Context
	conn interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
	dialect dialect
}

// A statementError came from the driver.
type statementError struct{ error }

func (e statementError) Unwrap() error { return e.error }

// statementContext keeps cancellation from SQLite's drivers, which answer it
// by dropping the connection, and with it a database in memory.
func (t *tx) statementContext() (context.Context, error) {
	if t.dialect == sqlite {
		return context.WithoutCancel(t.ctx), t.ctx.Err()
	}
	return t.ctx, nil
}

func (t *tx) bind(query string) string {
	if t.dialect != postgres {
		return query
	}
	bound := make([]byte, 0, 2*len(query))
	for n := int64(1); ; n++ {
		before, after, found := strings.Cut(query, "?")
		if bound = append(bound, before...); !found {
			return string(bound)
		}
		bound, query = strconv.AppendInt(append(bound, '$'), n, 10), after
	}
}

func (t *tx) exec(query string, args ...any) error {
	_, err := t.affect(query, args...)
	return err
}

// affect returns the number of rows that a statement changed.
func (t *tx) affect(query string, args ...any) (int64, error) {
	ctx, err := t.statementContext()
	if err != nil {
		return 0, err
	}
	result, err := t.conn.ExecContext(ctx, t.bind(query), args...)
	if err != nil {
		return 0, statementError{err}
	}
	return result.RowsAffected()
}

// each scans every row into dest, and then calls row if it is not nil.
func (t *tx) each(query string, args, dest values, row func()) error {
	ctx, err := t.statementContext()
	if err != nil {
		return err
	}
	rows, err := t.conn.QueryContext(ctx, t.bind(query), args...)
	if err != nil {
		return statementError{err}
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if row != nil {
			row()
		}
	}
	if err := rows.Err(); err != nil {
		return statementError{err}
	}
	return nil
}

// number returns the query's one value, or -1 if it has no row.
func (t *tx) number(query string, args ...any) (int64, error) {
	n := int64(-1)
	err := t.each(query, args, values{&n}, nil)
	return n, err
}

// locking ends a SELECT whose rows must stay as they are until the commit.
func (t *tx) locking(lock bool) string {
	if !lock || t.dialect == sqlite {
		return ""
	}
	return " FOR UPDATE"
}

func (t *tx) lock(s sequence) (int64, error) { return t.sequence(s, true) }

func (t *tx) latest(s sequence) (int64, error) { return t.sequence(s, false) }

func (t *tx) sequence(s sequence, lock bool) (int64, error) {
	n, err := t.number("SELECT latest FROM ratelimit_sequences WHERE name = '" + string(s) + "'" + t.locking(lock))
	if err == nil && n < 0 {
		err = fmt.Errorf("ratelimit_sequences has lost its row %q; restore it, or run the first migration file again", s)
	}
	return n, err
}

func (t *tx) advance(s sequence, to int64) error {
	return t.exec("UPDATE ratelimit_sequences SET latest = ? WHERE name = ?", to, string(s))
}

const (
	// batchSize is how many keys or rows one statement names.
	batchSize = 512
	// scanSize is how many rows of a long scan are held at a time.
	scanSize = 1024
)

// insert adds rows in a few statements, each followed by suffix. Their sizes
// are powers of two, so that few distinct ones fill the driver's cache.
func (t *tx) insert(table, columns string, rows []values, suffix string) error {
	most := batchSize
	if t.dialect == sqlite {
		most = 16 // pure-Go drivers bind in quadratic time
	}
	for len(rows) > 0 {
		n := min(most, 1<<(bits.Len(uint(len(rows)))-1))
		tuples := repeat("("+repeat("?", len(rows[0]))+")", n)
		if err := t.exec("INSERT INTO "+table+" ("+columns+") VALUES "+tuples+suffix, slices.Concat(rows[:n]...)...); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// onConflict ends an INSERT so that it overwrites columns of an existing row.
func (t *tx) onConflict(key string, columns ...string) string {
	clause, format := " ON CONFLICT ("+key+") DO UPDATE SET ", "%[1]s = excluded.%[1]s"
	if t.dialect == mysql {
		clause, format = " ON DUPLICATE KEY UPDATE ", "%[1]s = VALUES(%[1]s)"
	}
	assignments := make([]string, len(columns))
	for i, column := range columns {
		assignments[i] = fmt.Sprintf(format, column)
	}
	return clause + strings.Join(assignments, ", ")
}

func repeat(item string, n int) string {
	return strings.Repeat(item+", ", n-1) + item
}

// A cell reads a column as text, with NULL as "". What people type is parsed
// later, because SQLite lets any column hold anything.
type cell string

func (c *cell) Scan(src any) error {
	switch v := src.(type) {
	case nil:
		*c = ""
	case string:
		*c = cell(v)
	case []byte:
		*c = cell(v)
	case int64:
		*c = cell(strconv.FormatInt(v, 10))
	default:
		*c = cell(fmt.Sprint(v))
	}
	return nil
}

func text(s *string) *cell { return (*cell)(s) }

func nullText(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }

// nullNumber takes digits that the store wrote itself, or "".
func nullNumber(s string) sql.NullInt64 {
	n, err := strconv.ParseInt(s, 10, 64)
	return sql.NullInt64{Int64: n, Valid: err == nil}
}
