package caller

import (
	"bytes"
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"
)

// A refusal is why a token names nobody. The reasons are fixed text, because
// the errors of golang-jwt and of a Keyfunc may quote the token.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errMalformed  refusal = "the token is not a signed JWT"
	errMethod     refusal = "the token's algorithm is not in JWT.Methods"
	errCritical   refusal = `the token's "crit" header demands an unsupported extension`
	errSignature  refusal = "the signature does not match the key"
	errUnknownKey refusal = `no key at JWT.JWKSURL has the token's "kid" and algorithm`
	errKeyfunc    refusal = "JWT.Keyfunc returned an error or no key"
	errKeyType    refusal = "JWT.Keyfunc returned a key of the wrong type for the token's algorithm"
	errPanic      refusal = "JWT.Keyfunc or its key caused a panic"
)

// signatures checks tokens' signatures with golang-jwt. It leaves the claims to
// claimRules, which reads only those it needs, and at the request's own time.
type signatures struct {
	parser     *jwt.Parser
	methods    []string
	key        jwt.Keyfunc
	needClaims bool // the application's Keyfunc may choose a key by them
	log        *slog.Logger
	logPanic   sync.Once
}

func newSignatures(cfg JWT, keys *keySet, log *slog.Logger) *signatures {
	s := &signatures{methods: cfg.methods(), log: log}
	s.parser = jwt.NewParser(jwt.WithValidMethods(s.methods), jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
	switch {
	case keys != nil:
		s.key = keys.keyFor
	case cfg.Keyfunc != nil:
		s.key, s.needClaims = guarded(cfg.Keyfunc), true
	default:
		var secret jwt.VerificationKey = bytes.Clone(cfg.Secret)
		s.key = func(*jwt.Token) (any, error) { return secret, nil }
	}
	return s
}

// guarded refuses empty HMAC keys. golang-jwt accepts them, so a Keyfunc that
// returns secrets[kid] would let anybody sign under an unknown kid.
func guarded(keyfunc jwt.Keyfunc) jwt.Keyfunc {
	empty := func(key jwt.VerificationKey) bool {
		secret, ok := key.([]byte)
		return key == nil || ok && len(secret) == 0
	}
	return func(t *jwt.Token) (any, error) {
		key, err := keyfunc(t)
		if set, ok := key.(jwt.VerificationKeySet); ok {
			set.Keys = slices.DeleteFunc(slices.Clone(set.Keys), empty)
			if key = set; len(set.Keys) == 0 {
				key = nil
			}
		}
		if err != nil || empty(key) {
			return nil, errKeyfunc
		}
		return key, nil
	}
}

// unreadClaims makes the parser check the payload's syntax and build nothing.
type unreadClaims struct{ jwt.Claims }

func (*unreadClaims) UnmarshalJSON([]byte) error { return nil }

// open returns the payload, as valid JSON, of a token whose signature holds.
func (s *signatures) open(token string) (payload []byte, err error) {
	defer func() {
		// Key functions often assert the type of a header that the client wrote.
		if p := recover(); p != nil {
			payload, err = nil, errPanic
			s.logPanic.Do(func() {
				cause := "a call to panic"
				if e, ok := p.(runtime.Error); ok {
					cause = e.Error()
				}
				s.log.Error("ratelimit: JWT.Keyfunc or its key caused a panic, so the token was refused; return an error for unexpected tokens",
					"cause", cause, "stack", string(debug.Stack()))
			})
		}
	}()

	var claims jwt.Claims
	if s.needClaims {
		claims = jwt.MapClaims{}
	} else {
		claims = &unreadClaims{}
	}
	t, err := s.parser.ParseWithClaims(token, claims, s.key)
	if err != nil {
		return nil, s.explain(t, err)
	}
	if _, ok := t.Header["crit"]; ok {
		return nil, errCritical
	}
	return s.parser.DecodeSegment(token[strings.IndexByte(token, '.')+1 : strings.LastIndexByte(token, '.')])
}

func (s *signatures) explain(t *jwt.Token, err error) error {
	if reason, ok := errors.AsType[refusal](err); ok {
		return reason
	}
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return errMalformed
	case t.Method == nil || !slices.Contains(s.methods, t.Method.Alg()):
		return errMethod
	case errors.Is(err, jwt.ErrInvalidKeyType):
		return errKeyType
	default:
		return errSignature
	}
}
