package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ratelimit/ratelimit"
)

type claims struct {
	jwt.RegisteredClaims
	Tier string `json:"tier"`
}

// An issuer signs tokens, no two of them alike.
type issuer struct {
	method  jwt.SigningMethod
	private crypto.PrivateKey
	public  crypto.PublicKey
	serial  int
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
	i.serial++
	now := time.Now()
	token, err := jwt.NewWithClaims(i.method, claims{Tier: tier, RegisteredClaims: jwt.RegisteredClaims{
		Subject: subject, ID: strconv.Itoa(i.serial), IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(window)),
	}}).SignedString(i.private)
	if err != nil {
		panic(err) // the key was made for the method
	}
	return "Bearer " + token
}

func (i *issuer) bearers(subjects []string) []string {
	headers := make([]string, len(subjects))
	for n, subject := range subjects {
		headers[n] = i.bearer(subject)
	}
	return headers
}
