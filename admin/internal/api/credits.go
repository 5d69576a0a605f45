package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit/admin/internal/lists"
	"github.com/ratelimit/ratelimit/admin/internal/web"
	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

type creditBody struct {
	customerBody
	ID      string                `json:"id"`
	Limit   string                `json:"limit,omitempty"`
	Amount  int64                 `json:"amount"`
	Expires time.Time             `json:"expires,omitzero"`
	Note    string                `json:"note,omitempty"`
	Spent   int64                 `json:"spent"`
	Left    int64                 `json:"left"`
	State   gormstore.CreditState `json:"state"`
	Added   time.Time             `json:"added,omitzero"`
	Voided  time.Time             `json:"voided,omitzero"`
}

func newCreditBody(c gormstore.CreditBalance) creditBody {
	customer := newCustomerBody(c.Customer.Subject, c.Customer.Account)
	return creditBody{customer, c.ID, c.Limit, c.Amount, c.Expires, c.Note, c.Spent, c.Left, c.State, c.Added, c.Voided}
}

func (s *server) listCredits(r *web.Request) error {
	customer, customerErr := r.OptionalCustomer()
	page, pageErr := r.Page()
	live, liveErr := web.Parameter(r, "live", catalogtext.ParseBool)
	if err := errors.Join(customerErr, pageErr, liveErr); err != nil {
		return err
	}
	q := gormstore.CreditQuery{Customer: customer, ID: r.Query.Get("id"), Limit: r.Query.Get("limit"), Live: live, Page: page}
	credits, next, err := s.store.Credits(r.Ctx, q)
	if err != nil {
		return web.ListError(err)
	}
	r.Gin.JSON(http.StatusOK, listBody[creditBody]{Items: lists.Map(credits, newCreditBody), Next: next})
	return nil
}

func (s *server) postCredit(r *web.Request) error {
	customer, err := r.Customer()
	if err != nil {
		return err
	}
	body, err := r.Body("application/json")
	if err != nil {
		return err
	}
	credit, err := parseCredit(body)
	if err != nil {
		return err
	}
	if err := s.store.AddCredits(r.Ctx, customer, credit); err != nil {
		return err
	}
	return s.writeCredit(r, customer, credit.ID)
}

func (s *server) postVoid(r *web.Request) error {
	customer, err := r.Customer()
	if err != nil {
		return err
	}
	id := r.Query.Get("id")
	if id == "" {
		return web.BadRequest("The query names no credit; add id=….")
	}
	if err := s.store.VoidCredits(r.Ctx, customer, id); err != nil {
		return err
	}
	return s.writeCredit(r, customer, id)
}

// writeCredit answers with a credit as it is now.
func (s *server) writeCredit(r *web.Request, customer tiers.Customer, id string) error {
	found, _, err := s.store.Credits(r.Ctx, gormstore.CreditQuery{Customer: customer, ID: id})
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return fmt.Errorf("the credit %s was saved, and is gone again", catalogtext.Quote(id))
	}
	r.Gin.JSON(http.StatusOK, newCreditBody(found[0]))
	return nil
}

var creditFields = []string{"id", "limit", "amount", "expires", "note"}

// parseCredit reads a request's body. The store checks what the values may be.
func parseCredit(body []byte) (gormstore.Credit, error) {
	var c gormstore.Credit
	if !utf8.Valid(body) { // encoding/json would replace the bytes, and so make two IDs one
		return c, web.BadRequest("The body is not UTF-8; encode it so.")
	}
	fields, err := jsonObject(body)
	if err != nil {
		return c, err
	}
	if field, found := repeatedField(body); found {
		return c, tiers.Problems{{Field: field, Message: "it is given twice; remove one"}}
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if err := setCreditField(&c, field, fields[field]); err != nil {
			return c, tiers.Problems{{Field: field, Message: err.Error()}}
		}
	}
	if c.Amount == 0 {
		return c, tiers.Problems{{Field: "amount", Message: "it is missing; give the number of units"}}
	}
	return c, nil
}

func setCreditField(c *gormstore.Credit, field string, value json.RawMessage) (err error) {
	if !slices.Contains(creditFields, field) {
		return fmt.Errorf("a credit has no such field; use %s", catalogtext.OneOf(creditFields))
	}
	if bytes.Equal(value, []byte("null")) {
		return nil
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		if text = string(value); field != "amount" {
			return fmt.Errorf("%s is not a string; put it in quotes", catalogtext.Quote(text))
		}
	}
	switch field {
	case "id":
		c.ID = text
	case "limit":
		c.Limit = text
	case "amount":
		c.Amount, err = catalogtext.ParseInt(text, 1, limiter.MaxAmount)
	case "expires":
		c.Expires, err = catalogtext.ParseTime(text)
	case "note":
		c.Note = text
	}
	return err
}
