package sqlrig_test

import (
	"testing"

	"github.com/ratelimit/ratelimit/internal/dburl"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

func TestKilledServerKeepsWhatWasCommitted(t *testing.T) {
	for _, dialect := range []string{sqlrig.Postgres, sqlrig.MySQL} {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			server := sqlrig.Start(t, dialect)
			db := server.NewDB(t)
			if err := db.Open(t).Exec("CREATE TABLE kept AS SELECT 7 AS n").Error; err != nil {
				t.Fatal(err)
			}
			server.Kill()
			if _, err := dburl.Open(db.URL); err == nil {
				t.Fatal("the killed server still answers")
			}
			server.Restart(t)
			var n int
			if err := db.Open(t).Raw("SELECT n FROM kept").Scan(&n).Error; err != nil || n != 7 {
				t.Errorf("after the restart: %d, %v; want 7", n, err)
			}
		})
	}
}
