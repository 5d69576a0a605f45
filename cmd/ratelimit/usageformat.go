package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

var usageLayout = listLayout[gormstore.Usage]{
	heading:   []string{"SUBJECT", "ACCOUNT", "LIMIT", "USED", "AMOUNT", "SHARE", "START", "END", "TIER", "FROM-CREDITS", "OVERAGE", "EXCESS"},
	row:       usageRow,
	whenEmpty: "No usage is recorded.",
	columns:   []string{"subject", "account", "limit", "period", "by", "start", "end", "used", "amount", "shadow", "tier", "from_credits", "overage", "excess"},
	cells:     usageCells,
	object:    usageObject,
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }

func usageRow(u gormstore.Usage) []string {
	var share string
	if u.Amount > 0 {
		// Rounded down, so that 100% means used up.
		share = fmt.Sprint(u.Used*100/u.Amount, "%")
	}
	if u.Shadow {
		u.Limit += " (shadow)"
	}
	return []string{quoteIfNeeded(u.Customer.Subject), quoteIfNeeded(u.Customer.Account), u.Limit,
		digits(u.Used), digits(u.Amount), share, timestamp(u.Start), timestamp(u.End),
		quoteIfNeeded(u.Tier), digits(u.FromCredits), digits(u.Overage), digits(u.Excess)}
}

// A usageRecord is one period in JSON. Scripts read its keys, which are also the
// CSV's columns.
type usageRecord struct {
	Subject     string         `json:"subject"`
	Account     string         `json:"account"`
	Limit       string         `json:"limit"`
	Period      limiter.Period `json:"period"`
	By          limiter.By     `json:"by"`
	Start       time.Time      `json:"start"`
	End         time.Time      `json:"end"`
	Used        int64          `json:"used"`
	Amount      int64          `json:"amount"`
	Shadow      bool           `json:"shadow"`
	Tier        string         `json:"tier"`
	FromCredits int64          `json:"from_credits"`
	Overage     int64          `json:"overage"`
	Excess      int64          `json:"excess"`
}

func usageObject(u gormstore.Usage) ([]byte, error) {
	return json.Marshal(usageRecord{
		u.Customer.Subject, u.Customer.Account, u.Limit, u.Period, u.By, u.Start, u.End, u.Used, u.Amount, u.Shadow,
		u.Tier, u.FromCredits, u.Overage, u.Excess,
	})
}

func usageCells(u gormstore.Usage) []string {
	return []string{csvSafe(u.Customer.Subject), csvSafe(u.Customer.Account), csvSafe(u.Limit), csvSafe(string(u.Period)), csvSafe(string(u.By)),
		u.Start.Format(time.RFC3339Nano), u.End.Format(time.RFC3339Nano), digits(u.Used), digits(u.Amount), strconv.FormatBool(u.Shadow),
		csvSafe(u.Tier), digits(u.FromCredits), digits(u.Overage), digits(u.Excess)}
}
