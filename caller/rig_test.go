package caller

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	issuer = "https://id.example.com/"
	// epoch is when a synctest bubble starts, in Unix seconds.
	epoch = 946684800
	start = int64(epoch * 1e6)
)

var (
	secret = []byte("0123456789abcdef0123456789abcdef")
	b64    = base64.RawURLEncoding.EncodeToString
	rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A signer writes tokens from literal JSON, so that tests control every byte.
type signer struct {
	kid, alg string
	key      jwt.VerificationKey
}

var hs256 = signer{alg: "HS256", key: secret}

func edSigner(kid string) signer {
	return signer{kid, "EdDSA", ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])}
}

func ecSigner(kid, alg string, curve elliptic.Curve) signer {
	return signer{kid, alg, must(ecdsa.GenerateKey(curve, rand.Reader))}
}

func (s signer) raw(header, payload string) string {
	text := b64([]byte(header)) + "." + b64([]byte(payload))
	return text + "." + b64(must(jwt.GetSigningMethod(s.alg).Sign(text, s.key)))
}

func (s signer) sign(payload string) string {
	if s.kid == "" {
		return s.raw(fmt.Sprintf(`{"alg":%q,"typ":"JWT"}`, s.alg), payload)
	}
	return s.raw(fmt.Sprintf(`{"alg":%q,"typ":"JWT","kid":%q}`, s.alg, s.kid), payload)
}

// token adds an issuer and a distant expiry to the given members.
func (s signer) token(members string) string {
	return s.sign(`{"iss":"` + issuer + `","exp":4102444800,` + members + `}`)
}

// jwk is the public key, with extra members that each start with a comma.
func (s signer) jwk(extra string) string {
	var members string
	switch key := s.key.(type) {
	case *rsa.PrivateKey:
		members = fmt.Sprintf(`"kty":"RSA","n":%q,"e":"AQAB"`, b64(key.N.Bytes()))
	case *ecdsa.PrivateKey:
		xy := must(key.PublicKey.Bytes())[1:]
		members = fmt.Sprintf(`"kty":"EC","crv":%q,"x":%q,"y":%q`, key.Params().Name, b64(xy[:len(xy)/2]), b64(xy[len(xy)/2:]))
	case ed25519.PrivateKey:
		members = fmt.Sprintf(`"kty":"OKP","crv":"Ed25519","x":%q`, b64(key[ed25519.SeedSize:]))
	case []byte:
		members = fmt.Sprintf(`"kty":"oct","k":%q`, b64(key))
	}
	return fmt.Sprintf(`{"kid":%q,%s%s}`, s.kid, members, extra)
}

func jwks(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + `]}` }

func bearer(token string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}}
}

// A journal collects log lines of every level.
type journal struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.String()
}

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func open(t testing.TB, cfg JWT) (*Verifier, *journal) {
	t.Helper()
	log := &journal{}
	v, err := NewVerifier(t.Context(), cfg, log.logger())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(v.Close)
	return v, log
}

func subjectNow(v *Verifier, token string) string {
	who, _ := v.Identify(bearer(token), time.Now().UnixMicro())
	return who.Subject
}

// countingConfig accepts hs256 tokens, and counts how often one is verified.
func countingConfig(n *int) JWT {
	return JWT{Methods: []string{"HS256"}, Keyfunc: func(*jwt.Token) (any, error) { *n++; return secret, nil }}
}
