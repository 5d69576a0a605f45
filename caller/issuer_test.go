package caller

import (
	"crypto/ed25519"
	"encoding/base64"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ratelimit/ratelimit/internal/verify"
)

const partner = "https://partner.example/"

// issuedBy is a token with another issuer than the usual one.
func (s signer) issuedBy(iss, members string) string {
	return s.token(`"iss":"` + iss + `",` + members)
}

// padded is a token whose segments are padded before it is signed.
func (s signer) padded(payload string) string {
	encode := base64.URLEncoding.EncodeToString
	text := encode([]byte(`{"alg": "`+s.alg+`"}`)) + "." + encode([]byte(payload))
	return text + "." + encode(must(jwt.GetSigningMethod(s.alg).Sign(text, s.key)))
}

func publishing(key signer) *provider { return &provider{reply: reply{body: jwks(key.jwk(""))}} }

func wantCallers(t *testing.T, v *Verifier, want map[string]Caller) {
	t.Helper()
	for token, who := range want {
		for range 2 { // the second time from the cache
			if got, _ := v.Identify(bearer(token), start); got != who {
				payload, _ := split(token)
				t.Errorf("%s: got %+v, want %+v", payload.payload, got, who)
			}
		}
	}
}

func warnings(log *journal) int { return strings.Count(log.String(), "level=WARN") }

func TestAliasesNameTheSameCaller(t *testing.T) {
	v, _ := open(t, JWT{Secret: secret, Issuer: issuer, IssuerAliases: []string{"alias"}, Audience: "api", AudienceAliases: []string{"app"}})
	wantCallers(t, v, map[string]Caller{
		hs256.token(`"sub":"a","aud":"api"`):                   {Subject: "a"},
		hs256.issuedBy("alias", `"sub":"a","aud":["x","app"]`): {Subject: "a"},
		hs256.issuedBy("other", `"sub":"a","aud":"api"`):       {},
		hs256.token(`"sub":"a","aud":"alias"`):                 {},
		hs256.token(`"sub":"a"`):                               {},
	})
}

func TestTwoIssuersShareNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := edSigner("ours"), edSigner("theirs")
		ourKeys, theirKeys := publishing(ours), publishing(theirs)
		cfg, second := ourKeys.config(), theirKeys.config()
		second.Issuer, second.Namespace, second.AccountClaim, second.TierNames = partner, "partner", "tenant", map[string]string{"paid": "silver"}
		cfg.AccountClaim, cfg.Also = "org", []JWT{second}
		v, log := open(t, cfg)
		time.Sleep(fetchGap)

		wantCallers(t, v, map[string]Caller{
			ours.token(`"sub":"42","org":"acme","tier":"gold"`):                           {"42", "acme", "gold"},
			ours.token(`"sub":"urn:42","org":"partner"`):                                  {"urn:42", "partner", ""},
			theirs.issuedBy(partner, `"sub":"42","tenant":"acme","tier":["gold","paid"]`): {"partner:42", "partner:acme", "silver"},
			theirs.issuedBy(partner, `"sub":"42","org":"acme"`):                           {"partner:42", "", ""},
		})
		if ourKeys.count() != 1 || theirKeys.count() != 1 || log.String() != "" {
			t.Errorf("valid tokens caused %d and %d fetches, and the log: %s", ourKeys.count()-1, theirKeys.count()-1, log)
		}
		wantCallers(t, v, map[string]Caller{
			theirs.token(`"sub":"42"`):                    {},
			ours.issuedBy(partner, `"sub":"42"`):          {},
			ours.token(`"sub":"partner:42"`):              {},
			ours.token(`"sub":"42","org":"partner:acme"`): {},
			theirs.issuedBy(partner, `"sub":"`+strings.Repeat("s", maxNameBytes-len("partner"))+`"`): {},
		})

		wantCallers(t, v, map[string]Caller{theirs.issuedBy("https://partner.example", `"sub":"42"`): {}})
		if want := `JWT.Issuer is \"` + partner; !strings.Contains(log.String(), want+`\"" issuer=`+partner) {
			t.Errorf("no warning names the issuer whose key signed the token: %s", log)
		}
	})
}

func TestATokenThatItsIssuerRefusesFallsIntoNoOtherNamespace(t *testing.T) {
	v, _ := open(t, JWT{Secret: secret, Also: []JWT{
		{Secret: secret, Issuer: partner, Audience: "api", Namespace: "partner"},
		{Secret: secret, Issuer: partner, Audience: "app", Namespace: "app"},
	}})
	wantCallers(t, v, map[string]Caller{
		hs256.token(`"sub":"42"`):                           {Subject: "42"},
		hs256.issuedBy(partner, `"sub":"42","aud":"api"`):   {Subject: "partner:42"},
		hs256.issuedBy(partner, `"sub":"42","aud":"app"`):   {Subject: "app:42"},
		hs256.issuedBy(partner, `"sub":"42","aud":"other"`): {},
	})
}

func TestTheTokensOfKeysWithoutAnIssuerCauseNoFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, onDisk := publishing(edSigner("ours")), edSigner("theirs")
		cfg := keys.config()
		cfg.Also = []JWT{{Namespace: "partner", Methods: []string{"EdDSA"}, Keyfunc: func(*jwt.Token) (any, error) {
			return onDisk.key.(ed25519.PrivateKey).Public(), nil
		}}}
		v, _ := open(t, cfg)
		wantCallers(t, v, map[string]Caller{onDisk.issuedBy(partner, `"sub":"42"`): {Subject: "partner:42"}})
		if n := keys.count(); n != 1 {
			t.Errorf("%d fetches, want only that of start-up", n)
		}
	})
}

func TestASecretAndAKeySetNameTheSameCallers(t *testing.T) {
	key := edSigner("k")
	for _, secretsIssuer := range []string{issuer, ""} {
		v, log := open(t, JWT{Secret: secret, Issuer: secretsIssuer, Also: []JWT{publishing(key).config()}})
		if got := strings.Contains(log.String(), "Namespace"); got != (secretsIssuer == "") {
			t.Errorf("with the Issuer %q, start-up logged %q", secretsIssuer, log)
		}
		wantCallers(t, v, map[string]Caller{
			hs256.token(`"sub":"a"`): {Subject: "a"},
			key.token(`"sub":"a"`):   {Subject: "a"},
			signer{"k", "HS256", []byte(key.jwk(""))}.token(`"sub":"a"`): {},
		})
		if got := verify.Refusals(v); got["signature"] != 2 || got["algorithm"] != 0 {
			t.Errorf("refusals = %v, want only the forgery's two", got)
		}
	}
}

func TestAnIssuerThatIsDownFailsStartUpAndLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := publishing(edSigner("k")).config()
		cfg.Also = []JWT{(&provider{reply: reply{status: 503}}).config()}
		if _, err := NewVerifier(t.Context(), cfg, nil); err == nil || !strings.Contains(err.Error(), "status 503") {
			t.Errorf("got %v", err)
		}
	})
}

func TestPadding(t *testing.T) {
	token := hs256.padded(`{"sub":"ab","exp":4102444800}`)
	if strings.Count(token, "=.") != 2 || !strings.HasSuffix(token, "=") {
		t.Fatalf("%s is not padded throughout", token)
	}
	v, _ := open(t, JWT{Secret: secret, AllowPadding: true})
	wantCallers(t, v, map[string]Caller{token: {Subject: "ab"}, hs256.token(`"sub":"b"`): {Subject: "b"}, token + "====": {}})
}

func TestEachWrongSettingGetsOneWarning(t *testing.T) {
	forger := signer{alg: "HS256", key: []byte("other")}
	tests := []struct {
		name    string
		cfg     JWT
		payload string
		refused string // the reason, if the token is refused
		warning string
	}{
		{"issuer", JWT{Issuer: issuer}, `"exp":4e9,"iss":"x"`, "issuer", "JWT.IssuerAliases"},
		{"no audience", JWT{Audience: "api"}, `"exp":4e9`, "audience", "audience is absent"},
		{"no expiry", JWT{}, `"x":1`, "claims", "JWT.AllowNoExpiry"},
		{"expiry as text", JWT{}, `"exp":"4e9"`, "claims", "numbers of seconds"},
		{"clock", JWT{}, `"exp":4e9,"nbf":3e9`, "not_yet_valid", "JWT.Leeway"},
		{"subject", JWT{SubjectClaim: "oid"}, `"exp":4e9`, "claims", "JWT.SubjectClaim"},
		{"padding", JWT{}, `"exp":4e9`, "padding", "JWT.AllowPadding"},
		{"expired", JWT{}, `"exp":1`, "expired", ""},
		{"several accounts", JWT{AccountClaim: "org"}, `"exp":4e9,"org":["x","y"]`, "", "several accounts"},
		{"account as a record", JWT{AccountClaim: "org"}, `"exp":4e9,"org":[{"id":"x"}]`, "", "JWT.AccountClaim holds no name"},
		{"several accounts as records", JWT{AccountClaim: "org.id"}, `"exp":4e9,"org":[{"id":"x"},{"id":"y"}]`, "", "several accounts"},
		{"account as a boolean", JWT{AccountClaim: "org"}, `"exp":4e9,"org":true`, "", "JWT.AccountClaim holds no name"},
		{"tier as a record", JWT{TierNames: map[string]string{"a": "b"}}, `"exp":4e9,"tier":{"name":"a"}`, "", "JWT.TierClaim"},
		{"tier that needs mapping", JWT{}, `"exp":4e9,"tier":"u:pro"`, "", "JWT.TierNames"},
		{"roles that are no tiers", JWT{TierNames: map[string]string{"a": "b"}}, `"exp":4e9,"tier":["x:y"]`, "", ""},
		{"empty claims", JWT{AccountClaim: "org"}, `"exp":4e9,"org":[],"tier":""`, "", ""},
		{"absent claims", JWT{AccountClaim: "org"}, `"exp":4e9,"tier":{}`, "", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.cfg.Secret = secret
			v, log := open(t, tt.cfg)
			want := verify.Refusals(v)
			send := func(s signer, reason string) {
				for i := range 20 {
					sign, payload := s.sign, `{"sub":"`+strings.Repeat("a", i+1)+`",`+tt.payload+`}`
					if tt.name == "padding" {
						sign = s.padded
					}
					if v.Identify(bearer(sign(payload)), start); reason != "" {
						want[reason]++
					}
				}
			}
			if send(forger, "signature"); warnings(log) > 0 {
				t.Errorf("a forged token caused a warning: %s", log)
			}
			if send(hs256, tt.refused); warnings(log) != min(len(tt.warning), 1) || !strings.Contains(log.String(), tt.warning) {
				t.Errorf("want one warning with %q, got %s", tt.warning, log)
			}
			if got := verify.Refusals(v); !maps.Equal(got, want) {
				t.Errorf("refusals = %v, want %v", got, want)
			}
		})
	}
}

func TestAKeyThatNeverVerifiesGetsOneWarning(t *testing.T) {
	good, other := hs256.token(`"sub":"a"`), signer{alg: "HS256", key: []byte("other")}.token(`"sub":"a"`)
	for name, tt := range map[string]struct {
		first, rest string
		n           int
		gap         time.Duration
		want        int
	}{
		"wrong secret":        {other, other, 99, time.Second, 1},
		"wrong algorithm":     {other, edSigner("k").token(`"sub":"a"`), 9, time.Minute, 1},
		"a few":               {other, other, 8, time.Hour, 0},
		"a burst":             {other, other, 59, time.Second, 0},
		"API keys":            {"sk_1", "sk_2", 99, time.Second, 0},
		"forged, after valid": {good, other, 99, time.Second, 0},
	} {
		v, log := open(t, JWT{Secret: secret})
		v.Identify(bearer(tt.first), start)
		for i := range int64(tt.n) {
			v.Identify(bearer(tt.rest), start+(i+1)*tt.gap.Microseconds())
		}
		if warnings(log) != tt.want {
			t.Errorf("%s: %d warnings, want %d", name, warnings(log), tt.want)
		}
	}
}
