package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit"
)

// The request of the plan's rows, and the amounts that the peer copies from plan.yaml.
const (
	planTier          = "pro"
	planPolicy        = "chat"
	estimatedCost     = 100
	settledCost       = 60
	callersPerAccount = 4

	planRequests = 100_000_000
	planPermits  = 1000
	planQuota    = 100_000_000_000
)

// A planStack is a Gin application that enforces the plan.
type planStack struct {
	stack
	// audit checks that the stack has counted and billed the requests that were done,
	// and at most so many more that the runner could not count.
	audit func(done, uncounted int) error
}

// A planSetting is what the contestants of one of the plan's rows share.
type planSetting struct {
	// redis is nil in memory.
	redis   *deployment
	tokens  *issuer
	callers []ratelimit.Caller
}

// A planFactory makes stacks that allow each caller so many requests an hour.
type planFactory struct {
	name string
	make func(rr *rowRun, s planSetting, requests int) (planStack, error)
}

func noRedis(*rowRun) (*deployment, error) { return nil, nil }

func (rr *rowRun) newPlanSetting(d *deployment) planSetting {
	s, keys := planSetting{redis: d, tokens: newHMACIssuer()}, rr.repeatCallers()
	for i, key := range keys {
		account := fmt.Sprintf("account-%03d", i%(len(keys)/callersPerAccount))
		s.callers = append(s.callers, ratelimit.Caller{Subject: key, Account: account, Tier: planTier})
	}
	return s
}

func (s planSetting) accounts() []string {
	accounts := make([]string, len(s.callers)/callersPerAccount)
	for i := range accounts {
		accounts[i] = s.callers[i].Account
	}
	return accounts
}

func (s planSetting) bearers() []string {
	headers := make([]string, len(s.callers))
	for i, who := range s.callers {
		headers[i] = s.tokens.bearerOf(who)
	}
	return headers
}

// planRow sets up a row in which so many goroutines send the plan's request in-process.
func planRow(deploy func(*rowRun) (*deployment, error), goroutines int, factories ...planFactory) func(*rowRun) ([]contestant, error) {
	return func(rr *rowRun) ([]contestant, error) {
		d, err := deploy(rr)
		if err != nil {
			return nil, err
		}
		rr.roundTime *= 4
		setting := rr.newPlanSetting(d)
		headers := setting.bearers()
		return buildEach(factories, func(factory planFactory) (contestant, error) {
			s, err := factory.checkedStack(rr, setting)
			if err != nil {
				return contestant{}, err
			}
			l := s.repeating(headers)
			if goroutines > 1 {
				l = s.repeatingTogether(headers, goroutines)
			}
			if d != nil {
				l.load = d.load
			}
			return contestant{name: factory.name, runner: l, audit: func(done int) error { return s.audit(done, 0) }}, nil
		})
	}
}

// checkedStack returns a stack whose limits are never reached, once a small copy of
// it has proved to work.
func (f planFactory) checkedStack(rr *rowRun, s planSetting) (planStack, error) {
	// The copy is closed at once, so that its background work is not in the rounds.
	trialRun := &rowRun{settings: rr.settings, ctx: rr.ctx}
	defer trialRun.close()
	trialSetting := s
	trialSetting.callers = nil
	var headers []string
	for i := range callersPerAccount {
		who := ratelimit.Caller{Subject: fmt.Sprintf("trial-%d of %s", i, f.name), Account: "trial of " + f.name, Tier: planTier}
		trialSetting.callers, headers = append(trialSetting.callers, who), append(headers, s.tokens.bearerOf(who))
	}
	trial := deciderFactory{f.name, func(requests int) (decider, error) {
		small, err := f.make(trialRun, trialSetting, requests)
		if err == nil && small.get(workPath, withSignatureOf(headers[2], headers[3])).Code == http.StatusOK {
			err = fmt.Errorf("%s admitted a token with another's signature", f.name)
		}
		return decider{decide: small.decide}, err
	}}
	if err := trial.checkLimits(headers[:2]...); err != nil {
		return planStack{}, err
	}
	return f.make(rr, s, planRequests)
}

func withSignatureOf(token, other string) string {
	return token[:strings.LastIndex(token, ".")] + other[strings.LastIndex(other, "."):]
}

// expect returns an error unless a figure of an audit is the wanted one.
func expect(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("%s: got %d, want %d", what, got, want)
	}
	return nil
}
