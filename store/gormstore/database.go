package gormstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"gorm.io/gorm"
)

// A dialect is named as by GORM and by package migrations.
type dialect string

const (
	postgres dialect = "postgres"
	mysql    dialect = "mysql"
	sqlite   dialect = "sqlite"
)

const (
	// patience bounds the retries of a busy database.
	patience = 30 * time.Second
	// abandonedSeconds is when the server ends a silent transaction. Otherwise
	// a host that died holding a lock would stop the others for hours.
	abandonedSeconds = "30"
)

// postgresSettings last until the transaction ends. A plan that was cached while
// a table was small must not scan it once it is large, and the cost that rules
// scans out would otherwise set off the JIT compiler.
const postgresSettings = "SELECT set_config('idle_in_transaction_session_timeout', '" + abandonedSeconds + "s', true), " +
	"set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"

// A sequence is a row of ratelimit_sequences, which is also a lock. Whoever
// needs both takes history first.
type sequence string

const (
	historySequence    sequence = "history"    // guards the catalog and the history
	generationSequence sequence = "generation" // guards usage and resets
)

// A database runs transactions on the pool beneath GORM, where none of the
// application's GORM settings can change or log them.
type database struct {
	pool    *sql.DB
	dialect dialect
	// turns make this process's writers queue here, not each on a connection
	// that the application could be using.
	turns map[sequence]chan struct{}
	// only is set for SQLite in memory, and admits one transaction at a time.
	only chan struct{}
}

func newDatabase(db *gorm.DB) (*database, error) {
	if db == nil || db.Config == nil || db.Dialector == nil {
		return nil, errors.New("the database is nil; pass what gorm.Open returned")
	}
	pool, err := db.DB()
	if err != nil {
		return nil, fmt.Errorf("the *gorm.DB has no *sql.DB beneath it; pass what gorm.Open returned: %w", err)
	}
	d := &database{pool: pool, dialect: dialect(db.Name()), turns: map[sequence]chan struct{}{
		historySequence:    make(chan struct{}, 1),
		generationSequence: make(chan struct{}, 1),
	}}
	switch d.dialect {
	case postgres, mysql:
	case sqlite:
		d.turns[generationSequence] = d.turns[historySequence] // one writer at a time
	default:
		return nil, fmt.Errorf("the dialect %q is not supported; use PostgreSQL, MySQL, MariaDB or SQLite", d.dialect)
	}
	return d, nil
}

// detectMemory keeps the store from making the pool open a second connection to
// SQLite in memory, which would be another database, and an empty one.
func (d *database) detectMemory(ctx context.Context) error {
	if d.dialect != sqlite {
		return nil
	}
	var files int64
	err := d.read(ctx, func(t *tx) (err error) {
		files, err = t.number("SELECT COUNT(*) FROM pragma_database_list WHERE name = 'main' AND file <> ''")
		return err
	})
	if err == nil && files == 0 {
		d.only = make(chan struct{}, 1)
	}
	return err
}

// read runs work on one consistent view. It may run it more than once.
func (d *database) read(ctx context.Context, work func(*tx) error) error {
	return retry(ctx, func() error { return d.attempt(ctx, false, work) })
}

// write runs work in a transaction that holds the sequence's lock, and gives
// it the latest number. It may run it more than once.
func (d *database) write(ctx context.Context, lock sequence, work func(t *tx, latest int64) error) error {
	select {
	case d.turns[lock] <- struct{}{}:
		defer func() { <-d.turns[lock] }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return retry(ctx, func() error {
		return d.attempt(ctx, true, func(t *tx) error {
			latest, err := t.lock(lock)
			if err != nil {
				return err
			}
			if _, err := t.checkSchema(); err != nil {
				return err
			}
			return work(t, latest)
		})
	})
}

func (d *database) attempt(ctx context.Context, writes bool, work func(*tx) error) error {
	if d.only != nil {
		select {
		case d.only <- struct{}{}:
			defer func() { <-d.only }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("no connection (check that the database is running and reachable): %w", err)
	}
	defer conn.Close()
	if d.dialect == sqlite {
		err := attemptSQLite(ctx, conn, writes, work)
		if _, failed := errors.AsType[statementError](err); failed && d.only != nil && strings.Contains(err.Error(), "no such table") {
			return fmt.Errorf("%w; each connection to :memory: is a database of its own, so call SetMaxOpenConns(1) on the pool", err)
		}
		return err
	}

	options := &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	if writes { // each statement must see what the lock's last holder wrote
		options = &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	}
	if writes && d.dialect == mysql {
		const limit = "SET @ratelimit_timeout = @@session.wait_timeout, SESSION wait_timeout = " + abandonedSeconds
		if _, err := conn.ExecContext(ctx, limit); err != nil {
			return beginError{err}
		}
		defer tidy(ctx, conn, "SET SESSION wait_timeout = @ratelimit_timeout")
	}
	transaction, err := conn.BeginTx(ctx, options)
	if err != nil {
		return beginError{err}
	}
	defer func() { _ = transaction.Rollback() }()
	t := &tx{ctx: ctx, conn: transaction, dialect: d.dialect}
	if d.dialect == postgres {
		if err := t.exec(postgresSettings); err != nil {
			return err
		}
	}
	if err := work(t); err != nil {
		return err
	}
	return transaction.Commit()
}

// attemptSQLite issues BEGIN itself, because drivers start a deferred
// transaction unless the DSN says otherwise, and that cannot wait for a writer.
func attemptSQLite(ctx context.Context, conn *sql.Conn, writes bool, work func(*tx) error) error {
	t := &tx{ctx: ctx, conn: conn, dialect: sqlite}
	begin := "BEGIN"
	if writes {
		begin = "BEGIN IMMEDIATE"
	}
	if err := t.exec(begin); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed { // this fails only if SQLite has rolled back already
			_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
		}
	}()
	if err := work(t); err != nil {
		return err
	}
	// Without WAL, a commit waits for readers, and keeps new ones out meanwhile.
	err := retry(ctx, func() error { return t.exec("COMMIT") })
	committed = err == nil
	return err
}

// tidy undoes a change to the session. Failing that it drops the connection,
// so that the application never gets it back changed.
func tidy(ctx context.Context, conn *sql.Conn, statement string) {
	if _, err := conn.ExecContext(ctx, statement); err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// A beginError came before any work, typically on a pooled connection to a
// server that has restarted since.
type beginError struct{ error }

func (e beginError) Unwrap() error { return e.error }

func retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(patience)
	for try, pause := 1, time.Millisecond; ; try, pause = try+1, min(2*pause, 50*time.Millisecond) {
		err := attempt()
		_, stale := errors.AsType[beginError](err)
		if again := contended(err) || stale && try < 4; !again || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// contended recognises a lost race for a lock, without importing a driver.
func contended(err error) bool {
	if err == nil {
		return false
	}
	if pg, ok := errors.AsType[sqlStateError](err); ok {
		return pg.SQLState() == "40001" || pg.SQLState() == "40P01"
	}
	if _, ok := errors.AsType[statementError](err); !ok {
		return false // the store's own errors quote users' text
	}
	for _, sign := range []string{"Error 1213", "Error 1205", "Error 1020", "database is locked", "table is locked", "schema is locked"} {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return false
}

type sqlStateError interface {
	error
	SQLState() string
}
