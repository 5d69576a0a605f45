package gormstore

import (
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// maxAnchorLead is how far ahead the anchor of a restart may be, as from another clock.
const maxAnchorLead = 5 * time.Minute

// checkRestart says why the patch cannot restart periods, if it asks to.
func (p Patch) checkRestart(key Key, now time.Time) error {
	problem := key.place()
	switch problem.Field = "restart_period"; {
	case !p.RestartPeriod:
		return nil
	case key.Temporary:
		problem.Message = "an override that expires cannot restart periods; use the lasting override"
	case p.Anchor == nil || p.Anchor.IsZero():
		problem.Message = "the patch has no anchor; give the time from which the new periods are billed"
	case p.Anchor.After(now.Add(maxAnchorLead)):
		problem.Field = "anchor"
		problem.Message = catalogtext.FormatTime(*p.Anchor) + " is more than 5 minutes ahead, and a restart takes effect at once; " +
			"restart when that time has come, or set the anchor without a restart"
	default:
		return nil
	}
	return tiers.Problems{problem}
}

// restartPeriods makes and logs the restart that a patch asks for, if any, unless an
// anchor that is as late has restarted the customer.
func (e *editor) restartPeriods(key Key, patch Patch) error {
	if err := patch.checkRestart(key, e.now); err != nil || !patch.RestartPeriod {
		return err
	}
	restart := feed.Restart{Customer: key.Customer, At: e.now.UnixMicro(), Anchor: patch.Anchor.UnixMicro()}
	earlier, err := e.selectRestarts(customerIs(key.Customer), "")
	if err != nil || len(earlier) > 0 && restart.Anchor <= earlier[0].Anchor {
		return err
	}
	if len(earlier) > 0 {
		restart.At = max(restart.At, earlier[0].At+1)
	}

	// As for a reset, no batch runs meanwhile. The generation tells later ones to look for restarts.
	generation, err := e.lock(generationSequence)
	if err != nil {
		return err
	}
	if err := e.advance(generationSequence, max(generation+1, restart.At)); err != nil {
		return err
	}
	if err := e.lockPeriods(); err != nil {
		return err
	}
	closed, err := e.closePeriods(restart)
	if err != nil {
		return err
	}

	c := change{key: Key{Kind: KindUsage, Customer: key.Customer}, before: &content{}, after: &content{Restarted: digits(restart.Anchor)}}
	customers := []tiers.Customer{key.Customer}
	for _, p := range closed {
		if customers = append(customers, p.Customer); p.Customer == key.Customer {
			c.before.Used = append(c.before.Used, usedUnits{p.limitName(), p.used})
		}
	}
	version, err := e.republish(customers)
	if err != nil {
		return err
	}
	row := values{escape(key.Customer.Subject), escape(key.Customer.Account), restart.At, restart.Anchor, version}
	if err := e.insert("ratelimit_restarts", "subject, account, restarted_us, anchor_us, version", []values{row},
		e.onConflict("subject, account", "restarted_us", "anchor_us", "version")); err != nil {
		return err
	}
	return e.log(c)
}

// closePeriods ends the running periods that a restart applies to, and returns them. It
// passes over a row that somebody holds, which the quota's next entry then closes.
func (t *tx) closePeriods(restart feed.Restart) ([]*period, error) {
	rows, err := t.selectUsageAny([]condition{customerIs(restart.Customer).and("end_us >= ?", restart.At)})
	if err != nil {
		return nil, err
	}
	if account := restart.Customer.Account; account != "" {
		// The index of members leaves out the empty name, and is used only if the query does.
		members, err := t.queryUsage(selectUsageFrom+t.byIndex("ratelimit_usage_members")+" WHERE anchored_by = ? AND anchored_by <> '' AND end_us >= ?",
			values{escape(account), restart.At})
		if err != nil {
			return nil, err
		}
		if members, err = t.withoutOwnAnchor(members, restart.At); err != nil {
			return nil, err
		}
		rows = append(rows, members...)
	}
	first := map[feed.Quota]*period{} // no two rows of a quota can have one end
	for _, row := range rows {
		if other := first[row.Quota]; followsAnchor(row.Quota) && row.start < restart.At && (other == nil || row.end < other.end) {
			first[row.Quota] = &period{usageRow: row}
		}
	}
	var running []*period
	for _, p := range first {
		running = append(running, p)
	}
	locked, _, err := t.lockUsage(running)
	if err != nil {
		return nil, err
	}
	for _, p := range locked {
		p.end, p.cutShort = restart.At, true
	}
	return locked, t.updateUsage(locked)
}

// withoutOwnAnchor leaves out the rows of members who have an anchor of their own. A row
// says whose anchor it followed at its last use, and they may have got theirs since.
func (t *tx) withoutOwnAnchor(rows []usageRow, now int64) ([]usageRow, error) {
	keys := make([]Key, len(rows))
	for i, row := range rows {
		keys[i] = overrideKey(row.Customer, false)
	}
	overrides, err := t.selectCustomers(keys, false)
	anchored := map[tiers.Customer]bool{}
	for _, o := range overrides {
		if o.content.Anchor != "" && (!o.key.Temporary || nullNumber(o.content.Expires).Int64 > now) {
			anchored[o.key.Customer] = true
		}
	}
	return slices.DeleteFunc(rows, func(row usageRow) bool { return anchored[row.Customer] }), err
}
