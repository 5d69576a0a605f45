package gormstore

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// An override's extras are one column of its row, which holds a JSON list with the
// keys of the catalog file. So they cost no statement of their own, and code that
// does not know of them deletes them with the row.

// A storedExtra is a [tiers.Extra] as the column spells it.
type storedExtra struct {
	Name       string `json:"name"`
	Add        int64  `json:"add,omitempty"`
	MaxOverage *int64 `json:"max_overage,omitempty"`
}

func encodeExtras(extras []tiers.Extra) string {
	if len(extras) == 0 {
		return ""
	}
	stored := make([]storedExtra, len(extras))
	for i, extra := range extras {
		stored[i] = storedExtra(extra)
	}
	data, _ := json.Marshal(stored) // text and numbers cannot fail
	return string(data)
}

// splitExtras returns the fields of each extra in the column, as text.
func splitExtras(column string) ([]map[string]string, error) {
	if strings.TrimSpace(column) == "" {
		return nil, nil
	}
	var objects []map[string]json.RawMessage
	if json.Unmarshal([]byte(column), &objects) != nil {
		return nil, fmt.Errorf(`%s is not a JSON list of extras; write [{"name": "monthly", "add": 1000}], or NULL`, catalogtext.Quote(column))
	}
	extras := make([]map[string]string, len(objects))
	for i, object := range objects {
		extras[i] = make(map[string]string, len(object))
		for key, raw := range object {
			var value string
			if json.Unmarshal(raw, &value) != nil { // neither a string nor null
				value = string(raw)
			}
			extras[i][key] = value
		}
	}
	return extras, nil
}

func (d *decoder) extras(column string) []tiers.Extra {
	list, err := splitExtras(column)
	d.check("extras", err)
	var extras []tiers.Extra
	for i, fields := range list {
		extra, faults := catalogtext.ParseExtra(fields)
		for _, fault := range faults {
			p := d.place
			p.Extra, p.ExtraNumber, p.Field, p.Message = extra.Name, i+1, fault.Field, fault.Message
			d.problems = append(d.problems, p)
		}
		extras = append(extras, tiers.Extra(extra))
	}
	return extras
}

// showExtras returns the column as lines for [content.String].
func showExtras(column string) []string {
	list, err := splitExtras(column)
	if err != nil {
		return []string{fmt.Sprintf("extras: %q", column)}
	}
	if len(list) == 0 {
		return nil
	}
	lines := []string{"extras:"}
	for _, fields := range list {
		lines = append(lines, "  - {"+showPairs(catalogtext.ExtraKeys, fields)+"}")
	}
	return lines
}

// checkNewExtras refuses the extras that a change adds or alters, and that could
// never do anything. other is the customer's other override, or nil. An extra that
// stays as it was may have outlived its limit, and must not block the write.
func (t *tx) checkNewExtras(c change, plans *tiers.Catalog, other *content) error {
	if c.after.Extras == "" {
		return nil
	}
	var d decoder
	var before []tiers.Extra
	if c.before != nil {
		before = d.extras(c.before.Extras)
	}
	takesOverage := limitsByName(plans, c.after, other)
	var problems tiers.Problems
	for i, extra := range d.extras(c.after.Extras) {
		if slices.ContainsFunc(before, func(old tiers.Extra) bool { return reflect.DeepEqual(old, extra) }) {
			continue
		}
		if fits, known := takesOverage[extra.Name]; !known || extra.MaxOverage != nil && !fits {
			limits, err := t.limitsOfRelatives(c.key.Customer, extra.Name, plans.Overrides)
			if err != nil {
				return err
			}
			if len(limits) > 0 {
				takesOverage[extra.Name] = slices.ContainsFunc(limits, canHaveOverage)
			}
		}
		p := c.key.place()
		p.Extra, p.ExtraNumber = extra.Name, i+1
		switch fits, known := takesOverage[extra.Name]; {
		case !known:
			p.Field, p.Message = "name", "no tier, policy or override that can apply to this customer has a limit named "+catalogtext.Quote(extra.Name)+"; add the limit first"
			if names := slices.Sorted(maps.Keys(takesOverage)); len(names) > 0 && len(names) <= 12 {
				p.Message += ", or use " + catalogtext.OneOf(names)
			}
		case extra.MaxOverage != nil && !fits:
			p.Field, p.Message = "max_overage", "no limit named "+catalogtext.Quote(extra.Name)+" is a quota by caller or account; remove max_overage, or name such a quota"
		default:
			continue
		}
		problems = append(problems, p)
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// limitsOfRelatives returns the limits of that name in the overrides of all accounts, for
// a subject, or of all subjects, for an account: only tokens say who belongs to which.
// The listed overrides are about to replace the stored ones.
func (t *tx) limitsOfRelatives(c tiers.Customer, name string, listed []tiers.Override) ([]limiter.Limit, error) {
	overrides, err := t.overridesWithLimit(name)
	for _, o := range listed {
		if _, stored := overrides[keyOf(o)]; stored || len(o.Limits) > 0 {
			overrides[keyOf(o)] = o
		}
	}
	var limits []limiter.Limit
	for key, o := range overrides {
		for _, l := range o.Limits {
			if l.Name == name && (key.Customer.Account == "") != (c.Account == "") {
				limits = append(limits, l)
			}
		}
	}
	return limits, err
}

func canHaveOverage(l limiter.Limit) bool {
	return l.Algorithm == limiter.Quota && catalogtext.ByCustomer(l.By)
}

// limitsByName returns the names of the limits in the plans and the overrides, as
// headers show them. The value says whether some limit of that name can have overage.
func limitsByName(plans *tiers.Catalog, overrides ...*content) map[string]bool {
	names := map[string]bool{}
	add := func(name string, l limiter.Limit) {
		names[name] = names[name] || canHaveOverage(l)
	}
	eachLimit(plans, add)
	for _, c := range overrides {
		if c != nil {
			item, _ := decode(Key{Kind: KindOverride}, c)
			for _, l := range item.Override.Limits {
				add(l.Name, l)
			}
		}
	}
	return names
}

// eachLimit visits every limit of the tiers and the policies, with its name as headers show it.
func eachLimit(plans *tiers.Catalog, visit func(name string, l limiter.Limit)) {
	each := func(prefix string, limits []limiter.Limit) {
		for _, l := range limits {
			visit(prefix+l.Name, l)
		}
	}
	for _, tier := range plans.Tiers {
		each("", tier.Limits)
	}
	for name, policy := range plans.Policies {
		each(name+".", policy.Limits)
		for _, tier := range policy.Tiers {
			each(name+".", tier.Limits)
		}
	}
}
