package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func (a *app) creditsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "credits",
		Short: "Add, list and void prepaid credits",
		Long:  "Credits are spent once a quota's allowance is used up, earliest expiry first, and carry over to later periods.",
		// Without these, cobra answers a mistyped subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("say what to do: add, list or void") },
	}
	cmd.AddCommand(a.creditsAddCommand(), a.creditsListCommand(), a.creditsVoidCommand())
	return cmd
}

func (a *app) creditsAddCommand() *cobra.Command {
	var (
		customer tiers.Customer
		credit   gormstore.Credit
		amount   string
	)
	cmd := &cobra.Command{
		Use:   "add (--subject NAME | --account NAME) --id ID --limit NAME --amount NUMBER",
		Short: "Give a customer credits for one quota",
		Long: `Give a customer credits for one quota. Repeating the command changes nothing, and a
different credit with the same ID is refused.`,
		Example: "  ratelimit credits add --account acme --id inv-1042 --limit monthly --amount 50_000 --expires 2030-01-01",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if credit.Amount, err = catalogtext.ParseInt(amount, 1, limiter.MaxAmount); err != nil {
				return badFlag("amount", err)
			}
			return a.withStore(cmd.Context(), editing, func(ctx context.Context, store *gormstore.Store) error {
				return a.changeCredit(ctx, store, customer, credit.ID, func() error { return store.AddCredits(ctx, customer, credit) })
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	customerFlags(cmd, &customer)
	flags.Var((*nameFlag)(&credit.ID), "id", "the purchase's `ID`, which is unique for the customer for ever")
	flags.Var((*nameFlag)(&credit.Limit), "limit", "the quota; a policy's is POLICY.NAME")
	flags.StringVar(&amount, "amount", "", "the `number` of units")
	flags.Var((*timeFlag)(&credit.Expires), "expires", "when what is left lapses (default: never)")
	flags.StringVar(&credit.Note, "note", "", "a `text` for people")
	requireFlags(cmd, "id", "limit", "amount")
	return cmd
}

func (a *app) creditsVoidCommand() *cobra.Command {
	var (
		customer tiers.Customer
		id       string
	)
	cmd := &cobra.Command{
		Use:   "void (--subject NAME | --account NAME) --id ID",
		Short: "Take back what is left of a credit",
		Long: `Take back what is left of a credit. An unknown ID is barred, so that no credit can be
added under it later. Neither can be rolled back.`,
		Example: "  ratelimit credits void --account acme --id inv-1042",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withStore(cmd.Context(), editing, func(ctx context.Context, store *gormstore.Store) error {
				return a.changeCredit(ctx, store, customer, id, func() error { return store.VoidCredits(ctx, customer, id) })
			})
		},
	}
	cmd.Flags().SortFlags = false
	customerFlags(cmd, &customer)
	cmd.Flags().Var((*nameFlag)(&id), "id", "the credit's `ID`")
	requireFlags(cmd, "id")
	return cmd
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // it fails only for a flag that is not defined
	}
}

// changeCredit makes a write to one credit, and says what has become of the credit.
func (a *app) changeCredit(ctx context.Context, store *gormstore.Store, customer tiers.Customer, id string, write func() error) error {
	q := gormstore.CreditQuery{Customer: customer, ID: id}
	before, _, err := store.Credits(ctx, q)
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	after, _, err := store.Credits(ctx, q)
	if err != nil {
		return fmt.Errorf("the credit was saved, but reading it back failed: %w", err)
	}
	name := printable(gormstore.Key{Kind: gormstore.KindCredit, Customer: customer, Name: id}.String())
	for _, c := range after {
		switch {
		case len(before) > 0 && before[0].Voided.Equal(c.Voided):
			fmt.Fprintf(a.out, "%s The %s is %s, with %s left.\n", nothingChanged, name, c.State, catalogtext.Grouped(c.Left))
		case c.State == gormstore.CreditBarred:
			fmt.Fprintf(a.out, "There was no %s. The ID is now barred.\n", name)
		case c.State == gormstore.CreditVoided:
			fmt.Fprintf(a.out, "Voided the %s, of which %s of %s had been spent.\n", name, catalogtext.Grouped(c.Spent), catalogtext.Grouped(c.Amount))
		default:
			fmt.Fprintf(a.out, "Added the %s: %s of %s.\n", name, catalogtext.Grouped(c.Amount), c.Limit)
		}
	}
	return nil
}

func (a *app) creditsListCommand() *cobra.Command {
	var (
		q      gormstore.CreditQuery
		format string
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List credits with their balances, newest first",
		Long: `List credits with their balances, newest first, those that are spent, expired or
voided too. The balances trail the live counters by about a second.`,
		Example: "  ratelimit credits list --account acme\n  ratelimit credits list --live --format csv > balances.csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printList(cmd.Context(), a, creditLayout, format,
				func(ctx context.Context, store *gormstore.Store, page gormstore.Page) ([]gormstore.CreditBalance, string, error) {
					q.Page = page
					return store.Credits(ctx, q)
				})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	customerFilter(cmd, &q.Customer)
	flags.Var((*nameFlag)(&q.ID), "id", "only credits with this `ID`")
	flags.Var((*nameFlag)(&q.Limit), "limit", "only those for this quota; a policy's is POLICY.NAME")
	flags.BoolVar(&q.Live, "live", false, "only those that have something left")
	flags.StringVar(&format, "format", "table", "the `format`: table, json or csv")
	return cmd
}

// A creditRecord is one credit in JSON. Scripts read its keys. A time that the credit
// does not have is null.
type creditRecord struct {
	Subject string     `json:"subject"`
	Account string     `json:"account"`
	ID      string     `json:"id"`
	Limit   string     `json:"limit"`
	Amount  int64      `json:"amount"`
	Spent   int64      `json:"spent"`
	Left    int64      `json:"left"`
	State   string     `json:"state"`
	Added   *time.Time `json:"added"`
	Expires *time.Time `json:"expires"`
	Voided  *time.Time `json:"voided"`
	Note    string     `json:"note"`
}

var creditLayout = listLayout[gormstore.CreditBalance]{
	heading: []string{"SUBJECT", "ACCOUNT", "ID", "LIMIT", "AMOUNT", "SPENT", "LEFT", "STATE", "EXPIRES", "NOTE"},
	row: func(c gormstore.CreditBalance) []string {
		return []string{quoteIfNeeded(c.Customer.Subject), quoteIfNeeded(c.Customer.Account), quoteIfNeeded(c.ID), c.Limit,
			digits(c.Amount), digits(c.Spent), digits(c.Left), string(c.State), timeOrEmpty(c.Expires, time.RFC3339), c.Note}
	},
	whenEmpty: "There are no credits.",

	columns: []string{"subject", "account", "id", "limit", "amount", "spent", "left", "state", "added", "expires", "voided", "note"},
	cells: func(c gormstore.CreditBalance) []string {
		return []string{csvSafe(c.Customer.Subject), csvSafe(c.Customer.Account), csvSafe(c.ID), csvSafe(c.Limit),
			digits(c.Amount), digits(c.Spent), digits(c.Left), string(c.State),
			timeOrEmpty(c.Added, time.RFC3339Nano), timeOrEmpty(c.Expires, time.RFC3339Nano), timeOrEmpty(c.Voided, time.RFC3339Nano), csvSafe(c.Note)}
	},
	object: func(c gormstore.CreditBalance) ([]byte, error) {
		return json.Marshal(creditRecord{
			c.Customer.Subject, c.Customer.Account, c.ID, c.Limit, c.Amount, c.Spent, c.Left, string(c.State),
			timeOrNil(c.Added), timeOrNil(c.Expires), timeOrNil(c.Voided), c.Note,
		})
	},
}

func timeOrEmpty(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(layout)
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
