package api

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/ratelimit/ratelimit/admin/internal/web"
	"github.com/ratelimit/ratelimit/internal/catalogitem"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// parseItem reads a request's body as the item that key names. It looks up the
// tiers and policies that the body refers to in plans, which it also changes.
func (f itemFormat) parseItem(key gormstore.Key, body []byte, plans *tiers.Catalog) (gormstore.Item, error) {
	item := gormstore.Item{Key: key}
	if _, err := jsonObject(body); err != nil {
		return item, err
	}
	itemKey := catalogitem.Key{Kind: f.parseAs, Name: key.Name, Subject: key.Customer.Subject, Account: key.Customer.Account}
	if err := catalogitem.Parse(itemKey, body, plans); err != nil {
		return item, err
	}
	err := f.take(&item, plans)
	return item, err
}

// jsonObject returns a body's fields. It refuses one that is not a JSON object, which
// the catalog's parser would go on to read as YAML.
func jsonObject(body []byte) (map[string]json.RawMessage, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, web.BadRequest("The body is not valid JSON at byte %d (%v); correct it.", syntax.Offset, syntax)
	} else if err != nil || fields == nil {
		return nil, web.BadRequest("The body is not a JSON object; send one, as a GET returns it.")
	}
	return fields, nil
}

// repeatedField returns a field that a body has twice, of which jsonObject keeps only
// the last. The body must have passed jsonObject.
func repeatedField(body []byte) (field string, found bool) {
	d := json.NewDecoder(bytes.NewReader(body[bytes.IndexByte(body, '{'):]))
	seen := map[string]bool{}
	for _, err := d.Token(); err == nil && d.More(); err = d.Decode(new(json.RawMessage)) {
		name, _ := d.Token()
		if field, _ = name.(string); seen[field] {
			return field, true
		}
		seen[field] = true
	}
	return "", false
}

// checkExpiry checks that a temporary override expires, and a lasting one does not.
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
