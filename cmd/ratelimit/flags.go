package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/tiers"
)

// A name is a flag that refuses the empty string. That is most often an unset
// variable in a script, and would otherwise mean everybody.
type name string

func (n *name) String() string { return string(*n) }
func (*name) Type() string     { return "name" }

func (n *name) Set(value string) error {
	switch {
	case value == "":
		return errors.New("give a name, or leave the flag out")
	case *n != "":
		return errors.New("give the flag once")
	}
	*n = name(value)
	return nil
}

// An instant is a flag for a time in the catalog file's spellings. Empty is the zero time.
type instant time.Time

func (*instant) Type() string { return "time" }

func (i *instant) String() string {
	if time.Time(*i).IsZero() {
		return ""
	}
	return timestamp(time.Time(*i))
}

func (i *instant) Set(value string) (err error) {
	var t time.Time
	if value != "" {
		t, err = catalogtext.ParseTime(value)
	}
	*i = instant(t)
	return err
}

// customerFilter adds --subject and --account, of which one at most may be given.
func customerFilter(cmd *cobra.Command, customer *tiers.Customer) {
	cmd.Flags().Var((*name)(&customer.Subject), "subject", "the customer's subject, exactly as their token has it")
	cmd.Flags().Var((*name)(&customer.Account), "account", "the customer's account, exactly as their token has it")
	cmd.MarkFlagsMutuallyExclusive("subject", "account")
}

// customerFlags is customerFilter for a command that needs a customer.
func customerFlags(cmd *cobra.Command, customer *tiers.Customer) {
	customerFilter(cmd, customer)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *customer == (tiers.Customer{}) {
			return errors.New("name the customer with --subject or --account")
		}
		return nil
	}
}
