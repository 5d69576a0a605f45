package replay

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/accesslog"
	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
)

// gaps counts the requests of which the logs cannot tell something.
type gaps struct {
	// fields has a bit for each of the chosen fields that some line had.
	fields uint8

	entries, anonymous, tierless, timeless, wholeSeconds, zoneless, forwarded, limited int64
	timedCombined, receipts, unserved, settled, addressless                            int64
	statusless, unknownAddress                                                         int64
}

func (g *gaps) noteEntry(e *accesslog.Entry, from *source) {
	anonymous := from.subject == "" && from.account == ""
	g.entries++
	g.anonymous += oneIf(anonymous)
	g.tierless += oneIf(!anonymous && from.tier == "")
	g.timeless += oneIf(!e.HasDuration)
	g.wholeSeconds += oneIf(e.Format == accesslog.Combined || e.Format == accesslog.Gin)
	g.timedCombined += oneIf(e.Format == accesslog.Combined && e.HasDuration)
	g.zoneless += oneIf(e.Format == accesslog.Gin)
	g.forwarded += oneIf(e.Forwarded)
	g.statusless += oneIf(e.Status == 0)
	g.unknownAddress += oneIf(e.Address == accesslog.UnknownAddress)
	g.limited += oneIf(e.Status == http.StatusTooManyRequests)
}

func (g *gaps) noteReceipt(r *limiter.Receipt) {
	g.receipts++
	g.unserved += oneIf(r.Outcome != limiter.Allowed)
	g.settled += oneIf(len(r.Settled) > 0)
	g.addressless += oneIf(r.Address == "")
}

// notes says what the logs cannot tell, and what was assumed in its place.
func (r *Replay) notes(tried *tally) (notes []string) {
	g, kinds, catalog := &r.gaps, r.kinds, r.cfg.Catalog
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, strings.ToUpper(text[:1])+text[1:])
		}
	}
	share := func(requests int64) string {
		if requests == r.requests && requests > 1 {
			return "all " + catalogtext.Grouped(requests) + " requests"
		}
		return catalogtext.Grouped(requests) + " of " + catalogtext.Grouped(r.requests) + " requests"
	}

	note(g.anonymous > 0, "The logs lack the caller of "+share(g.anonymous)+", so each address counts as an anonymous caller. See --subject-field and --callers.")
	note(g.tierless > 0, "The logs have the caller but lack the tier of "+share(g.tierless)+", so overrides or the default tier apply. See --tier-field and --callers.")
	note(g.entries > 0 && len(r.cfg.Routes.Policies) == 0 && len(catalog.Policies) > 0,
		"Access logs name no policy, so only the tiers' own limits apply. See --policy.")
	note(g.entries > 0 && len(r.cfg.Routes.Costs) == 0, "Access logs have no costs, so each request costs 1. See --cost.")
	note(g.entries > 0 && kinds.meters, "Access logs have no meters, so their requests spend nothing of the limits that count one.")
	note(g.timeless > 0, "The logs lack the duration of "+share(g.timeless)+". Such a request ends at once, and so fills no concurrency limit. See --duration-field.")
	note(g.unknownAddress > 0, "The logs lack the address of "+share(g.unknownAddress)+", so those all count as one address. See --address-field.")
	note(g.statusless > 0, "The logs lack the status of "+share(g.statusless)+", so no limit refunds those.")
	note(g.timedCombined > 0, "The duration field is read as nginx writes it: a bare number is seconds, and the line's time is the request's end. "+
		"Apache's %D is microseconds and its %t is the start, so its log needs another format: see docs/replay.md.")
	note(g.wholeSeconds > 0, "The logs give times in whole seconds, so the requests of one second come together, and bursts look sharper than they were.")
	note(g.zoneless > 0 && r.cfg.Log.Zone == nil, "Gin's logger writes no time zone, so its times are taken as UTC. See --timezone.")
	note(g.forwarded > 0, share(g.forwarded)+" have a list of addresses. The last is taken as the client's, which is right behind one proxy.")
	note(g.limited > 0, share(g.limited)+" were answered with 429 at the time. They are replayed like the rest, though some may be retries.")

	note(g.unserved > 0, share(g.unserved)+" were not admitted at the time, so their real cost and duration are unknown. "+
		"If admitted now, each costs its estimate, answers 200, and takes the mean time of its policy's other requests.")
	note(g.settled > 0, "A receipt does not say when it was settled, so each is settled at its request's end.")
	note(tried.otherTier > 0, share(tried.otherTier)+" have another tier than in their receipts. "+
		"If overrides that the catalog lacks chose those tiers, name the database or pass --applied-tiers.")
	note(g.addressless > 0 && kinds.address, share(g.addressless)+" have receipts without an address, so each of their callers is given one of their own.")
	note(g.receipts > 0 && kinds.agent, "Receipts have no User-Agent, so limits by ip+agent count them by address alone.")
	note(kinds.key, "No log has the application's keys, so limits by key count by caller.")

	unknownTiers, unknownPolicies := firstFew(r.unknownClaims), firstFew(r.unknownPolicies())
	note(unknownTiers != "", "The catalog lacks tiers that callers claim, so the default tier stands in: "+unknownTiers+".")
	note(unknownPolicies != "", "The catalog lacks policies that receipts name, so only the tiers' own limits apply there: "+unknownPolicies+".")
	note(kinds.quotas, "Quotas start unused at the first request, so they count too little in a period that the logs cover only in part.")
	note(kinds.quotas && g.anonymous < r.requests, "Credits, resets of usage and restarted periods are in no catalog, so none is replayed.")
	return append(notes, "Callers do not react: a refused one neither retries nor slows down. All requests meet one instance and its queues.")
}

// unknownPolicies returns those that receipts name and the catalog lacks.
func (r *Replay) unknownPolicies() map[string]bool {
	names := map[string]bool{}
	for number := range r.served {
		name := r.names.values[number]
		if _, known := r.cfg.Catalog.Policies[name]; name != "" && !known {
			names[name] = true
		}
	}
	return names
}

// fewNames is how many names a note lists.
const fewNames = 5

func firstFew(names map[string]bool) string {
	var list []string
	for i, name := range slices.Sorted(maps.Keys(names)) {
		if i == fewNames {
			return strings.Join(list, ", ") + " and more"
		}
		list = append(list, fmt.Sprintf("%.40q", name))
	}
	return strings.Join(list, ", ")
}
