package engine

import (
	"cmp"
	"strings"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A Keyer supplies owners on demand, since most plans need none of them.
type Keyer interface {
	Address() string
	Agent() string
	Key(name string) string
}

// address points a charge at the counter that the limit keeps for this request.
func (t *Ticket) address(c *count.Charge, l *Limit, terms *terms) {
	c.Rule, c.Anchor = &l.Rule, terms.anchor
	if l.countedBy <= byAccount {
		switch {
		case t.Account != "" && (l.countedBy == byAccount || t.Subject == ""):
			c.Owner = count.Owner{Kind: count.Account, Name: t.Account}
			c.Anchor = cmp.Or(terms.accountAnchor, terms.anchor)
			return
		case t.Subject != "":
			c.Owner = count.Owner{Kind: count.Subject, Name: t.Subject}
			return
		}
	}
	// A billing date is one customer's, and must not move a counter that others share.
	c.Anchor = 0
	if l.countedBy == byKey {
		if value := t.key(l.keyName); value != "" {
			c.Owner = count.Owner{Kind: count.AppKey, Name: value}
			return
		}
	}
	c.Rule = &l.sharedRule
	switch {
	case l.countedBy == byAll:
		c.Owner = count.Owner{Kind: count.Everyone}
	case l.countedBy == byAgent && t.Keyer != nil:
		c.Owner = count.Owner{Kind: count.Agent, Name: t.clientAddress() + " " + t.Keyer.Agent()}
	default:
		c.Owner = count.Owner{Kind: count.Address, Name: t.clientAddress()}
	}
}

func (t *Ticket) clientAddress() string {
	if t.Address == "" && t.Keyer != nil {
		t.Address = t.Keyer.Address()
	}
	return t.Address
}

// key asks the application once for each name: its function may read the body.
func (t *Ticket) key(name string) string {
	value, asked := keyIn(t.Keys, name)
	if !asked && t.Keyer != nil {
		if t.Keys == nil {
			t.Keys = map[string]string{}
		}
		value = t.Keyer.Key(name)
		t.Keys[name] = value
	}
	return value
}

func keyIn(keys map[string]string, name string) (string, bool) {
	if value, ok := keys[name]; ok {
		return value, true
	}
	for written, value := range keys {
		if strings.EqualFold(written, name) {
			return value, true
		}
	}
	return "", false
}
