package fleet

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
)

func (s *soak) checkLeaks(idle []vitals) {
	for i := range s.fleet {
		in := s.fleet[i].Load()
		eventually(s.t, "no permit, waiter or goroutine is left", func() bool {
			in.client.CloseIdleConnections()
			v := in.vitals()
			return !v.Fallback && v.Permits["slow.x"] == 0 && v.Waiting["slow.x"] == 0 && in.used("impatient", "slow.x") == 0 &&
				v.Goroutines <= idle[i].Goroutines+8
		})
		s.t.Logf("instance %d: %d goroutines before, %d after", i, idle[i].Goroutines, in.vitals().Goroutines)
	}
}

// forgetRefusals empties what the instances keep of the customers for the console. That
// grows by a row for each refusing limit and minute, up to a bound which the soak does not reach.
func (s *soak) forgetRefusals() {
	query := url.Values{}
	for _, b := range s.bills {
		query.Add("subject", b.subject)
	}
	for _, sub := range s.listSubscribers() {
		for i := range members {
			query.Add("subject", sub.member(i))
		}
	}
	for i := range s.fleet {
		s.fleet[i].Load().want(http.StatusOK, 1, "/forget?"+query.Encode(), "")
	}
}

// measureHeap returns the live heap of the instances that no fault replaces.
func (s *soak) measureHeap(round int) (heap uint64) {
	s.forgetRefusals()
	for i := 1; i < soakInstances; i++ {
		heap += s.fleet[i].Load().vitals().HeapBytes
	}
	if *soakProfiles != "" {
		_, body := s.fleet[1].Load().open(s.t.Context(), "/heap", "")
		defer body.Close()
		profile, err := io.ReadAll(body)
		check(s.t, err)
		check(s.t, os.MkdirAll(*soakProfiles, 0o750))
		check(s.t, os.WriteFile(filepath.Join(*soakProfiles, fmt.Sprintf("heap-%02d.pprof", round)), profile, 0o600))
	}
	return heap
}

func (s *soak) checkHeaps(heaps []uint64) {
	megabytes := make([]float64, len(heaps))
	for i, heap := range heaps {
		megabytes[i] = float64(heap) / 1e6
	}
	s.t.Logf("the heap of the two instances that live throughout, in MB after each fault: %.1f", megabytes)
	// The first rounds fill caches and pools.
	if len(heaps) >= 8 {
		if early, late := slices.Max(heaps[2:len(heaps)/2]), slices.Max(heaps[len(heaps)/2:]); late > early+early/4 {
			s.t.Error("memory is not level")
		}
	}
}
