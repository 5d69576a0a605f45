package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	limitsPerPage = 30
	chartsPerPage = 4
)

var callerParameters = []string{"subject", "account", "tier", "address"}

type customerPage struct {
	frame
	Standing   *standing
	Kind       string
	Verdict    verdict
	Rows       []limitRow
	LimitPages pager
	Charts     []chart
	Parties    []party
	Members    []visitor
	Changes    []changeView
	// Here is this page, and Unassumed the same without the operator's guesses.
	Here, Unassumed link
	// Shown is Here with the token spelled out, for forms: they may reach an
	// instance that has not seen the caller.
	Shown     link
	TierNames []string
	// plans is nil if the database was not read.
	plans *tiers.Catalog
}

type limitRow struct {
	*limitStanding
	ResetAt time.Time
	// Source names where the limit came from, and SourceLink edits that.
	Source     string
	SourceLink link
	// TierAllows is set if an override holds the caller below their tier.
	TierAllows string
	// Grant is nil if the limit cannot be raised for this caller alone.
	Grant *grantForm
}

// A party is the caller's subject or account, which each have their own
// overrides and counters.
type party struct {
	Customer tiers.Customer
	// Lasting and Temporary have no version if there is none.
	Lasting, Temporary overrideView
	// Counters names the limits that a reset clears.
	Counters []string
	Reset    link
}

func (s *server) showCustomer(r *request) error {
	page, err := s.customerPage(r)
	if err != nil {
		return err
	}
	return s.render(r, http.StatusOK, "customer", page)
}

func (s *server) customerPage(r *request) (*customerPage, error) {
	st, err := s.standing(r)
	if err != nil {
		return nil, err
	}
	id := st.Caller
	page := &customerPage{
		frame:    frame{Title: visible(cmp.Or(id.Subject, id.Account, id.Address)), Section: "overview"},
		Standing: st, Kind: "anonymous caller", Verdict: st.verdict(r.now), Members: firstOf(st.Members, 2*previewRows),
		Here: r.here("customer", append([]string{"limits"}, callerParameters...)...), Unassumed: callerLink(id),
	}
	page.Shown = link{"customer", maps.Clone(page.Here.query)}
	page.Shown.query.Set("account", id.Account) // even empty, which says that there is none
	page.Shown.query.Set("tier", id.Claim)
	// Live use needs no database, so an outage hides only the rest of the page.
	if !id.anonymous() {
		page.Kind = customerKind(id.customers()[0])
		if err := s.addRecords(r, page); err != nil {
			page.Alert, page.Parties = explainError(r, err).detail, nil
		}
	}

	urgent := slices.Clone(st.Limits)
	slices.SortStableFunc(urgent, func(a, b *limitStanding) int { return cmp.Compare(b.urgency(), a.urgency()) })
	urgent, page.LimitPages = paginate(r, page.Here, "limits", urgent, limitsPerPage)
	for i, l := range urgent {
		row := limitRow{limitStanding: l, ResetAt: l.resetAt(r.now)}
		row.Source, row.SourceLink = l.source(st.Tier, page.Here)
		row.TierAllows = l.moreOn(st.Tier, page.plans)
		if p := page.party(st.grantee(l)); p != nil && !l.Limit.Shadow {
			row.Grant = newGrantForm(r, fmt.Sprint("grant-", i), l, p.Temporary, page)
			row.Grant.Open = i == 0 && l.urgency() > 1
		}
		page.Rows = append(page.Rows, row)

		if l.Limit.Algorithm == limiter.Quota && !l.Limit.Shadow && l.Known && l.customer() != (tiers.Customer{}) &&
			len(page.Charts) < chartsPerPage && page.Alert == "" {
			q := gormstore.UsageQuery{Customer: l.customer(), Limit: l.Limit.Name, Page: gormstore.Page{Size: chartPeriods}}
			periods, _, err := s.store.Usage(r.ctx, q)
			if err != nil {
				page.Alert = explainError(r, err).detail
			} else if len(periods) > 0 {
				page.Charts = append(page.Charts, newChart(l, periods, r.now))
			}
		}
	}
	return page, nil
}

// urgency puts first the limits that an operator came to see.
func (l *limitStanding) urgency() int {
	switch refused := l.Refusals.Count > 0; {
	case l.Refusing() && refused:
		return 4
	case l.Refusing() && l.Limit.Amount > 0:
		return 3
	case refused:
		return 2
	case l.Limit.Shadow:
		return 0
	}
	return 1
}

func (l *limitStanding) source(tier string, back link) (string, link) {
	switch o := l.Override; {
	case o != nil:
		key := gormstore.Key{Kind: gormstore.KindOverride, Customer: o.Customer, Temporary: !o.Expires.IsZero()}
		return overrideName(o), editLink(key).with("back", back.String())
	case l.Policy != "":
		return "the " + l.Policy + " policy", editLink(gormstore.Key{Kind: gormstore.KindPolicy, Name: l.Policy})
	}
	return "the " + tier + " tier", editLink(gormstore.Key{Kind: gormstore.KindTier, Name: tier})
}

// moreOn says what the tier allows, if an override lowers that. A grant does so
// unnoticed when the customer upgrades while it lasts.
func (l *limitStanding) moreOn(tier string, plans *tiers.Catalog) string {
	if l.Override == nil || l.Limit.Shadow || plans == nil {
		return ""
	}
	if l.Policy == "" && plans.Tiers[tier].Unlimited || plans.Policies[l.Policy].Tiers[tier].Unlimited {
		return "unlimited use"
	}
	for _, applied := range plans.Resolve(tier, l.Policy) {
		// Amounts over different lengths of time do not compare.
		own := applied.Limit
		if own.Name == l.Limit.Name && own.Window == l.Limit.Window && own.Period == l.Limit.Period && own.Amount > l.Limit.Amount {
			return catalogtext.Describe(own)
		}
	}
	return ""
}

func (page *customerPage) party(c tiers.Customer) *party {
	if i := slices.IndexFunc(page.Parties, func(p party) bool { return p.Customer == c }); i >= 0 {
		return &page.Parties[i]
	}
	return nil
}

// addRecords adds what the database knows: overrides, changes and tier names.
func (s *server) addRecords(r *request, page *customerPage) error {
	back := page.Here.String()
	var changes []gormstore.Change
	for _, c := range page.Standing.Caller.customers() {
		p := party{Customer: c, Reset: link{page: "reset"}.about(c).with("back", back)}
		for temporary, slot := range map[bool]*overrideView{false: &p.Lasting, true: &p.Temporary} {
			item, err := s.current(r, gormstore.Key{Kind: gormstore.KindOverride, Customer: c, Temporary: temporary})
			if err != nil {
				return err
			}
			*slot = newOverrideView(r, item)
			slot.Edit = slot.Edit.with("back", back)
		}
		for _, l := range page.Standing.Limits {
			if l.Known && l.customer() == c && len(p.Counters) < limitsPerPage {
				p.Counters = append(p.Counters, l.Limit.Name)
			}
		}
		page.Parties = append(page.Parties, p)

		own, _, err := s.store.History(r.ctx, gormstore.HistoryQuery{Customer: c, Page: gormstore.Page{Size: previewRows}})
		if err != nil {
			return err
		}
		changes = append(changes, own...)
	}
	slices.SortFunc(changes, func(a, b gormstore.Change) int { return cmp.Compare(b.ID, a.ID) })
	page.Changes = changeViews(firstOf(changes, previewRows), page.Here)

	plans, _, err := s.plans(r)
	if err == nil {
		page.plans, page.TierNames = plans, byRank(plans)
	}
	return err
}

// assumeToken shows the page again for a token that the operator describes. It
// is a POST only because a GET form would drop the subject from the query.
func (s *server) assumeToken(r *request) error {
	form, err := r.form()
	if err != nil {
		return err
	}
	st, err := s.standing(r)
	if err != nil {
		return err
	}
	target := link{"customer", url.Values{"tier": {catalogtext.Trim(form.Get("tier"))}}}
	account := st.Caller.Account
	if st.Caller.Subject != "" && form.Get("account") != visible(account) {
		account = catalogtext.Trim(form.Get("account"))
	}
	target.query.Set("account", account)
	return redirect(r, target.with("subject", st.Caller.Subject))
}

func (s *server) reset(r *request) error {
	if err := s.resetUsage(r); err != nil {
		return err
	}
	return redirect(r, r.back(r.here("customer", "subject", "account")).after(outcomeReset))
}
