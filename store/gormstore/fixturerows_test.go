package gormstore_test

import (
	"database/sql"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

// A storedTable is a table as plain SQL reads it.
type storedTable struct {
	// types has each column's type, by the column's name.
	types map[string]string
	rows  []map[string]sql.NullString
}

// query returns the result of a query, with every value as text.
func query(t *testing.T, pool *sql.DB, text string) storedTable {
	t.Helper()
	rows, err := pool.Query(text)
	must(t, err)
	defer func() { must(t, rows.Close()) }()
	columns, err := rows.ColumnTypes()
	must(t, err)
	table, values := storedTable{types: map[string]string{}}, make([]sql.NullString, len(columns))
	var targets []any
	for i, column := range columns {
		table.types[column.Name()], targets = column.DatabaseTypeName(), append(targets, &values[i])
	}
	for rows.Next() {
		must(t, rows.Scan(targets...))
		row := map[string]sql.NullString{}
		for i, column := range columns {
			row[column.Name()] = values[i]
		}
		table.rows = append(table.rows, row)
	}
	must(t, rows.Err())
	return table
}

func storedTables(t *testing.T, db *sqlrig.DB) map[string]storedTable {
	t.Helper()
	pool, tables := poolOf(t, db.Open(t)), map[string]storedTable{}
	for _, row := range query(t, pool, map[string]string{
		sqlrig.SQLite:   "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'ratelimit%'",
		sqlrig.Postgres: "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
		sqlrig.MySQL:    "SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE()",
	}[db.Dialect]).rows {
		tables[row["name"].String] = query(t, pool, "SELECT * FROM "+row["name"].String)
	}
	return tables
}

// layout lists the columns with their types, and the indexes.
func layout(t *testing.T, db *sqlrig.DB) (lines []string) {
	t.Helper()
	for name, table := range storedTables(t, db) {
		lines = append(lines, fmt.Sprint(name, table.types))
	}
	for _, row := range query(t, poolOf(t, db.Open(t)), map[string]string{
		sqlrig.SQLite:   "SELECT tbl_name, name FROM sqlite_master WHERE type = 'index'",
		sqlrig.Postgres: "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
		sqlrig.MySQL:    "SELECT table_name, index_name, seq_in_index, column_name, non_unique FROM information_schema.statistics WHERE table_schema = DATABASE()",
	}[db.Dialect]).rows {
		lines = append(lines, fmt.Sprint(row))
	}
	slices.Sort(lines)
	return lines
}

func TestAnUpgradeKeepsEveryValueAndEndsAsANewDatabase(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, fresh *sqlrig.DB) {
		open(t, fresh)
		for _, schema := range []string{"schema1", "schema2"} {
			db := sqlrig.New(t, fresh.Dialect)
			loadDump(t, db, schema)
			before := storedTables(t, db)
			open(t, db)
			equal(t, "the layout after "+schema, layout(t, db), layout(t, fresh))

			after := storedTables(t, db)
			for name, old := range before {
				if len(old.rows) == 0 {
					t.Errorf("%s has no row in %s", schema, name)
				}
				rows := after[name].rows
				for _, row := range rows {
					maps.DeleteFunc(row, func(column string, _ sql.NullString) bool { _, had := old.types[column]; return !had })
				}
				for _, row := range old.rows {
					if !slices.ContainsFunc(rows, func(other map[string]sql.NullString) bool { return maps.Equal(row, other) }) {
						t.Errorf("the upgrade of %s changed or lost this row of %s: %v", schema, name, row)
					}
				}
				if migrationsAddRows := name == "ratelimit_schema" || name == "ratelimit_sequences"; !migrationsAddRows {
					equal(t, "the rows of "+name+" after "+schema, len(rows), len(old.rows))
				}
			}
		}
	})
}

// A later schema fails this until it has a fixture, whose name then goes here.
func TestTheNewestFixtureHasAValueInEveryNewColumn(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		previous := sqlrig.New(t, db.Dialect)
		loadDump(t, previous, "schema1")
		loadDump(t, db, "schema2")
		open(t, db)
		old, defaults, checked := storedTables(t, previous), []string{"", "0", "false", fmt.Sprint(int64(math.MaxInt64))}, 0
		for name, table := range storedTables(t, db) {
			for column := range table.types {
				if _, had := old[name].types[column]; had {
					continue
				}
				checked++
				if !slices.ContainsFunc(table.rows, func(row map[string]sql.NullString) bool { return !slices.Contains(defaults, row[column].String) }) {
					t.Errorf("no row has a value in %s.%s", name, column)
				}
			}
		}
		if checked == 0 {
			t.Error("no column is new")
		}
	})
}
