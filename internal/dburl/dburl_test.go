package dburl_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ratelimit/ratelimit/internal/dburl"
	"github.com/ratelimit/ratelimit/internal/testrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

func TestOpensEachDialect(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		if got := db.Open(t).Name(); got != db.Dialect {
			t.Errorf("dialect = %q, want %q", got, db.Dialect)
		}
	})
}

func TestNewSQLiteFileOpensInWALModeForEveryone(t *testing.T) {
	target := "sqlite:" + filepath.Join(t.TempDir(), "tiers.db")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			db, err := dburl.Open(target)
			if err != nil {
				t.Error(err)
				return
			}
			defer func() { _ = dburl.Close(db) }()
			var mode string
			if err := db.Raw("PRAGMA journal_mode").Scan(&mode).Error; err != nil || mode != "wal" {
				t.Errorf("journal mode = %q, %v; want wal", mode, err)
			}
		})
	}
	wg.Wait()
}

func TestErrorsNameTheFixAndHideThePassword(t *testing.T) {
	closed := fmt.Sprintf("127.0.0.1:%d", testrig.FreePort(t))
	tests := []struct{ url, want string }{
		{"", "sqlite:FILE"},
		{"sqlite:", "names no file"},
		{"sqlite:" + filepath.Join(t.TempDir(), "absent", "x.db"), "directory must exist"},
		{"app:hunter2@tcp(" + closed + ")/db", "no known scheme"},
		{"postgres://app:hunter2@" + closed + "/db", "check that it runs"},
		{"postgres://app:hunter2@" + closed + "/db?sslmode=maybe", "sslmode"},
		{"postgres://app@" + closed + "/db?password=hunter2&sslmode=maybe", "sslmode"},
		{"postgres://app:hunter2%zz@" + closed + "/db", "percent-encode"},
		{"postgres://127.0.0.1:/hunter2@" + closed + "/db", "percent-encode"},
		{"postgres://127.0.0.1:?hunter2@" + closed + "/db", "percent-encode"},
		{"mysql://app:hunter2@" + closed + "/db", "check that it runs"},
		{"mysql://app:hunter2@" + closed, "names no database"},
		{"mysql://app:hunter2@tcp(" + closed + ")/db", "malformed"},
	}
	for _, tt := range tests {
		_, err := dburl.Open(tt.url)
		if err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) = %v, want %q and no password", tt.url, err, tt.want)
		}
	}
}

func TestWrongPasswordIsNotRepeated(t *testing.T) {
	u, err := url.Parse(sqlrig.New(t, sqlrig.Postgres).URL)
	if err != nil {
		t.Fatal(err)
	}
	u.User = url.UserPassword(u.User.Username(), "hunter2")
	_, err = dburl.Open(u.String())
	if err == nil || !strings.Contains(err.Error(), "authentication failed") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Open = %v, want a failed authentication and no password", err)
	}
}
