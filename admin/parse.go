package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// parseItem reads a request's body by setting it in a catalog file and handing
// that to tiers.Parse. The rest of the file only declares the stored names, so
// a fault in another item cannot block this one. It adds no line, so the line
// numbers in errors are the body's.
func parseItem(key gormstore.Key, body []byte, plans *tiers.Catalog) (gormstore.Item, error) {
	item := gormstore.Item{Key: key}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil || fields == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return item, badRequest("The body is not valid JSON at byte %d (%v); correct it.", syntax.Offset, syntax)
		}
		return item, badRequest("The body is not a JSON object; send one, as a GET returns it.")
	}

	var file string
	switch key.Kind {
	case gormstore.KindDefaultTier:
		var name string
		if len(fields) != 1 || json.Unmarshal(fields["default_tier"], &name) != nil {
			return item, tiers.Problems{{Field: "default_tier", Message: `want this key and no other, as in {"default_tier": "free"}`}}
		}
		item.DefaultTier = catalogtext.Name(name)
		return item, nil
	case gormstore.KindTier:
		file = fmt.Sprintf(`{"default_tier":%[1]q,"tiers":{%[1]q:%[2]s}}`, key.Name, body)
	case gormstore.KindPolicy:
		file = fmt.Sprintf(`{%s,"policies":{%q:%s}}`, declareTiers(plans), key.Name, body)
	default:
		named, err := nameCustomer(body, fields, key.Customer)
		if err != nil {
			return item, err
		}
		file = fmt.Sprintf(`{%s,%s,"overrides":[%s]}`, declareTiers(plans), declarePolicies(plans), named)
	}

	catalog, err := tiers.Parse([]byte(file))
	if problems, ok := errors.AsType[tiers.Problems](err); ok {
		for i := range problems {
			problems[i].OverrideNumber, problems[i].Customer = 0, key.Customer
		}
		return item, problems
	} else if err != nil {
		return item, err
	}
	item.Tier, item.Policy = catalog.Tiers[key.Name], catalog.Policies[key.Name]
	if key.Kind == gormstore.KindOverride {
		item.Override = catalog.Overrides[0]
		item.Override.Customer = key.Customer
	}
	return item, checkExpiry(item)
}

func checkExpiry(item gormstore.Item) error {
	problem := tiers.Problem{Customer: item.Key.Customer, Temporary: item.Key.Temporary, Field: "expires"}
	switch expires := !item.Override.Expires.IsZero(); {
	case item.Key.Temporary && !expires:
		problem.Message = "it is missing; say when the override ends, or use the lasting one"
	case !item.Key.Temporary && expires:
		problem.Message = "a lasting override has none; remove it, or use the temporary one"
	default:
		return nil
	}
	return tiers.Problems{problem}
}

// nameCustomer gives an override the subject that a file requires. The real
// one is in the query, since JSON cannot hold every byte.
func nameCustomer(body []byte, fields map[string]json.RawMessage, c tiers.Customer) (string, error) {
	named := false
	for field, want := range map[string]string{"subject": c.Subject, "account": c.Account} {
		if raw, given := fields[field]; given {
			var id string
			if named = true; json.Unmarshal(raw, &id) != nil || id != want {
				return "", tiers.Problems{{Field: field, Message: "it differs from the customer in the query; leave it out"}}
			}
		}
	}
	switch {
	case named:
		return string(body), nil
	case len(fields) == 0:
		return `{"subject":"-"}`, nil
	}
	return strings.Replace(string(body), "{", `{"subject":"-",`, 1), nil
}

func validName(name string) bool { return catalogtext.CheckName(name) == nil }

func validNames[V tiers.Tier | tiers.Policy](m map[string]V) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool { return !validName(name) })
}

func declareTiers(plans *tiers.Catalog) string {
	names := validNames(plans.Tiers)
	if len(names) == 0 {
		return `"tiers":{}`
	}
	declared := convert(names, func(name string) string {
		var limits []string
		for _, l := range plans.Tiers[name].Limits {
			stub := fmt.Sprintf(`{"name":%q,"algorithm":"concurrency","limit":1}`, l.Name)
			if validName(l.Name) && !slices.Contains(limits, stub) {
				limits = append(limits, stub)
			}
		}
		return fmt.Sprintf(`%q:{"unlimited":%t,"limits":[%s]}`, name, len(limits) == 0, strings.Join(limits, ","))
	})
	return fmt.Sprintf(`"default_tier":%q,"tiers":{%s}`, names[0], strings.Join(declared, ","))
}

func declarePolicies(plans *tiers.Catalog) string {
	declared := convert(validNames(plans.Policies), func(name string) string { return fmt.Sprintf("%q:{}", name) })
	return `"policies":{` + strings.Join(declared, ",") + "}"
}
