package fleet

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

// upgradeStep is how long each mix of old and new instances serves.
const upgradeStep = 5 * time.Second

// startFirstRelease fills the fleet with instances of that release, which make the tables.
func (s *soak) startFirstRelease() {
	program, old := buildFirstRelease(s.t, "./internal/fleettest", "test", "-c", "-vet=off"), s.setup
	// It never gives back an estimate whose settlement timed out, so a busy machine must not cause that.
	old.Timeout = longTimeout
	for i, in := range startProgram(s.t, program, soakInstances, old) {
		s.fleet[i].Store(in)
	}
}

// upgrade replaces the instances one at a time, as a load balancer would. No request may
// fail, and no use be lost. It returns the vitals of each new instance before its first request.
func (s *soak) upgrade(db *sqlrig.DB) (idle []vitals) {
	conn := db.Open(s.t)
	// A job of the first release runs across the migration, and is billed at its end.
	endJob := s.stream(s.fleet[soakInstances-1].Load(), s.bills[3])
	s.serveMixed(conn, 0, 1)
	for i := range s.fleet {
		if i == soakInstances-1 {
			endJob(true)
		}
		next := startFleet(s.t, 1, s.setup)[0]
		idle = append(idle, next.vitals())
		old := s.fleet[i].Swap(next)
		s.awaitRequests()
		old.stop()
		s.serveMixed(conn, i+1, 2)
	}
	s.store = openStore(s.t, db)
	s.checkRecordUnderLoad()

	s.mu.Lock()
	statuses := maps.Clone(s.statuses)
	s.mu.Unlock()
	s.t.Logf("answers by status during the upgrade: %v", statuses)
	for status := range statuses {
		if status == 0 || status >= http.StatusInternalServerError {
			s.t.Error("some requests failed during the upgrade")
		}
	}
	s.skipLegacyWait(conn)
	return idle
}

// serveMixed lets the fleet serve for a while with so many new instances, and then checks it.
func (s *soak) serveMixed(conn *gorm.DB, upgraded, wantSchema int) {
	s.mu.Lock()
	clear(s.served)
	s.mu.Unlock()
	time.Sleep(upgradeStep)
	stage := fmt.Sprintf("%d old and %d new instances", soakInstances-upgraded, upgraded)
	s.checkEnforced(stage)

	var schema int
	check(s.t, conn.Raw("SELECT MAX(version) FROM ratelimit_schema").Scan(&schema).Error)
	served := make([]int, soakInstances)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.fleet {
		served[i] = s.served[s.fleet[i].Load()]
	}
	s.t.Logf("%s, on schema %d, served %v requests", stage, schema, served)
	if schema != wantSchema || slices.Contains(served, 0) {
		s.t.Errorf("want schema %d, and every instance serving", wantSchema)
	}
}

// checkRecordUnderLoad holds the customers back until the record has all that they owe.
func (s *soak) checkRecordUnderLoad() {
	for _, b := range s.bills {
		b.requests.Lock()
		defer b.requests.Unlock()
	}
	var total int64
	for _, b := range s.bills {
		if !s.awaitRecord(b) {
			s.t.FailNow()
		}
		total += b.owed
	}
	s.t.Logf("after the upgrade, the record has all %d units that the clients counted", total)
}

// skipLegacyWait dates the first release's last saves back. For two minutes after those no
// instance gives back what another has charged, so no fault could be checked exactly.
func (s *soak) skipLegacyWait(conn *gorm.DB) {
	// Its writers have hexadecimal names, and those of today start with "w".
	result := conn.Exec("UPDATE ratelimit_writers SET seen_us = seen_us - ? WHERE writer ~ '^[0-9a-f]+$'", feed.LegacyWriterMemory.Microseconds())
	if result.Error != nil || result.RowsAffected != soakInstances {
		s.t.Fatalf("%d instances of the first release have saved usage (%v), want %d", result.RowsAffected, result.Error, soakInstances)
	}
}
