package caller

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/verify"
)

const maxTokenBytes = 32 << 10

type verifyHandle = verify.Handle

// A Verifier names callers from their tokens, and remembers the tokens it has
// verified for up to a minute. It is safe for concurrent use.
type Verifier struct {
	verifyHandle
	// header, query and cookie say where else a token may be. Each may be empty.
	header, query, cookie string
	log                   *slog.Logger
	issuers               []*trustedIssuer // with none, no token is valid
	cache                 cache
	refusals              [reasonCount]atomic.Int64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// NewVerifier checks cfg, reporting all of its faults at once, and fetches the
// keys if they come from a URL. The context bounds only that first fetch. A nil
// log means [slog.Default]. Call [Verifier.Close] when done.
func NewVerifier(ctx context.Context, cfg JWT, log *slog.Logger) (*Verifier, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	v := &Verifier{
		header: http.CanonicalHeaderKey(cfg.Header), query: cfg.Query, cookie: cfg.Cookie,
		log: cmp.Or(log, slog.Default()), stop: stop,
	}
	v.verifyHandle = verify.NewHandle(v.refusalCounts, v.fetchDueKeys)
	if len(cfg.keySources()) == 0 {
		return v, nil
	}

	for _, each := range cfg.all() {
		issuer, err := openIssuer(ctx, each, cfg.namespaces(), v.log)
		if err != nil {
			v.Close()
			return nil, err
		}
		v.issuers = append(v.issuers, issuer)
		if issuer.keys != nil {
			v.workers.Go(func() { issuer.keys.refreshUntil(life) })
		}
	}
	v.workers.Go(func() { v.cache.sweepUntil(life) })
	if cfg.sharesCallersUnchecked() {
		v.log.Warn("ratelimit: JWT.Also shares callers with keys whose Issuer is not set, so equal subjects are one caller; " +
			"if that is not meant, give one of them a Namespace, and if it is, give both the Issuer of their tokens")
	}
	return v, nil
}

// Identify returns the caller that r's token names at the given time. Without
// a valid token the caller is anonymous, and the reason is logged at debug
// level. presented reports whether r had a token, valid or not.
//
// A token that is remembered costs one hash: no allocation and no lock.
func (v *Verifier) Identify(r *http.Request, nowUnixMicro int64) (who Caller, presented bool) {
	// Junk in one place must not hide a token in another, by which the application lets the request in.
	var previous string
	for place := range placeCount {
		token := v.tokenIn(place, r)
		if token == "" || token == previous {
			continue
		}
		if who = v.identify(r.Context(), token, nowUnixMicro); who.Subject != "" {
			return who, true
		}
		previous = token
	}
	return Caller{}, previous != ""
}

// identify returns the caller that one token names, from the cache if it is there.
func (v *Verifier) identify(ctx context.Context, token string, now int64) Caller {
	if len(v.issuers) == 0 {
		return Caller{}
	}
	if len(token) > maxTokenBytes {
		v.noteRefusal(ctx, refusedSize)
		return Caller{}
	}
	start, sum := splitSecret(token)
	if e := v.cache.get(start, &sum, now); e != nil {
		return e.who
	}

	valid, refused := v.verify(token, now)
	if refused != nil {
		v.noteRefusal(ctx, refused)
		return Caller{}
	}
	// The lower bound leaves room for racing requests that read the clock
	// earlier, yet a clock that steps back cannot prolong the entry.
	valid.from = max(valid.from, now-time.Second.Microseconds())
	valid.until = min(valid.until, now+reverifyAfter.Microseconds())
	v.cache.put(&entry{sum: sum, start: strings.Clone(start), validToken: valid})
	return valid.who
}

// verify returns what the first issuer to accept a token reads in it, or else the
// refusal that says most.
func (v *Verifier) verify(token string, now int64) (validToken, *refusal) {
	t, refused := parseToken(token)
	if refused != nil {
		return validToken{}, refused
	}
	var buffer [32]member
	claims := t.payload.members(buffer[:0])

	var refuser *trustedIssuer
	for _, issuer := range v.candidates(claims.get("iss")) {
		if refused != nil && refused.reason > reasonSignature && issuer.wouldTakeFrom(refuser) {
			continue
		}
		valid, r := issuer.verify(t, claims, now)
		if r == nil {
			return valid, nil
		}
		if refused == nil || r.reason > refused.reason {
			refused, refuser = r, issuer
		}
	}
	refuser.warnOfRefusal(refused, now)
	return validToken{}, refused
}

// candidates returns the issuers to try for a token's unverified "iss": those of
// that name, and then those that take any. So one issuer's tokens make no other
// fetch its keys. If none has the name the rest are tried last, to learn whether the
// token is well signed and a setting is wrong.
func (v *Verifier) candidates(iss value) []*trustedIssuer {
	if len(v.issuers) == 1 {
		return v.issuers
	}
	var named, unnamed, rest []*trustedIssuer
	for _, issuer := range v.issuers {
		switch {
		case len(issuer.claims.issuers) == 0:
			unnamed = append(unnamed, issuer)
		case slices.ContainsFunc(issuer.claims.issuers, iss.isString):
			named = append(named, issuer)
		default:
			rest = append(rest, issuer)
		}
	}
	if len(named) == 0 {
		return append(unnamed, rest...)
	}
	return append(named, unnamed...)
}

func (v *Verifier) noteRefusal(ctx context.Context, r *refusal) {
	v.refusals[r.reason].Add(1)
	if v.log.Enabled(ctx, slog.LevelDebug) {
		v.log.DebugContext(ctx, "ratelimit: token refused", "reason", r.text)
	}
}

// refusalCounts is [verify.Refusals].
func (v *Verifier) refusalCounts() map[string]int64 {
	counts := make(map[string]int64, len(reasonNames))
	for reason, name := range reasonNames {
		counts[name] = v.refusals[reason].Load()
	}
	return counts
}

// fetchDueKeys is [verify.Sync].
func (v *Verifier) fetchDueKeys(ctx context.Context) {
	var fetches []*keyFetch
	for _, issuer := range v.issuers {
		if issuer.keys != nil {
			fetches = append(fetches, issuer.keys.dueFetch())
		}
	}
	for _, fetch := range fetches {
		fetch.wait(ctx, maxSyncWait)
	}
}

// Close ends the Verifier's goroutines and idle connections. It may be called
// more than once. Identify keeps working, with the keys known by then.
func (v *Verifier) Close() {
	v.stop()
	v.workers.Wait()
}
