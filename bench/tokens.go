package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ratelimit/ratelimit"
)

type claims struct {
	jwt.RegisteredClaims
	Tier    string `json:"tier"`
	Account string `json:"account,omitempty"`
}

// An issuer signs tokens, no two of them alike.
type issuer struct {
	method  jwt.SigningMethod
	private crypto.PrivateKey
	public  crypto.PublicKey
	serial  atomic.Int64
}

func newIssuer(algorithm string) (*issuer, error) {
	var (
		key crypto.Signer
		err error
	)
	switch algorithm {
	case "RS256":
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	case "ES256":
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	default:
		return newHMACIssuer(), nil
	}
	if err != nil {
		return nil, fmt.Errorf("making an %s key: %w", algorithm, err)
	}
	return &issuer{method: jwt.GetSigningMethod(algorithm), private: key, public: key.Public()}, nil
}

func newHMACIssuer() *issuer {
	secret := []byte(rand.Text() + rand.Text())[:32]
	return &issuer{method: jwt.SigningMethodHS256, private: secret, public: secret}
}

func (i *issuer) keyfunc(*jwt.Token) (any, error) { return i.public, nil }

// config is how ratelimit is told to trust the issuer.
func (i *issuer) config() ratelimit.JWT {
	if secret, ok := i.public.([]byte); ok {
		return ratelimit.JWT{Secret: secret}
	}
	return ratelimit.JWT{Keyfunc: i.keyfunc, Methods: []string{i.method.Alg()}}
}

// bearer returns an Authorization header.
func (i *issuer) bearer(subject string) string {
	return i.bearerOf(ratelimit.Caller{Subject: subject, Tier: tier})
}

func (i *issuer) bearerOf(who ratelimit.Caller) string {
	now := time.Now()
	token, err := jwt.NewWithClaims(i.method, claims{Tier: who.Tier, Account: who.Account, RegisteredClaims: jwt.RegisteredClaims{
		Subject: who.Subject, ID: strconv.FormatInt(i.serial.Add(1), 10), IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(window)),
	}}).SignedString(i.private)
	if err != nil {
		panic(err) // the key was made for the method
	}
	return "Bearer " + token
}

func (i *issuer) bearers(subjects []string) []string {
	headers := make([]string, len(subjects))
	var signers sync.WaitGroup
	for first, step := 0, runtime.GOMAXPROCS(0); first < step; first++ {
		signers.Go(func() {
			for n := first; n < len(subjects); n += step {
				headers[n] = i.bearer(subjects[n])
			}
		})
	}
	signers.Wait()
	// Each is cut from one string, so that walking through them misses no cache.
	return strings.Split(strings.Join(headers, "\n"), "\n")
}
