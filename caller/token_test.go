package caller

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/verify"
)

func TestTokensInOtherPlaces(t *testing.T) {
	a, b := hs256.token(`"sub":"a"`), hs256.token(`"sub":"b"`)
	everywhere := JWT{Header: "x-gateway-token", Query: "access_token", Cookie: "s"}
	tests := []struct {
		name    string
		cfg     JWT
		header  http.Header
		query   string
		subject string
		refused int64
	}{
		{"none asked for", JWT{}, http.Header{"Authorization": {"DPoP " + a}, "": {a}}, "=" + a + "&access_token=" + a, "", 0},
		{"DPoP", JWT{Header: "Authorization"}, http.Header{"Authorization": {"DPoP " + a}}, "", "a", 0},
		{"Bearer beside DPoP", JWT{Header: "Authorization"}, http.Header{"Authorization": {"Bearer " + a}}, "", "a", 0},
		{"one bad token is counted once", JWT{Header: "Authorization"}, http.Header{"Authorization": {"Bearer x"}}, "", "", 1},
		{"the gateway comes first", everywhere, http.Header{"X-Gateway-Token": {a}, "Authorization": {"Bearer " + b}}, "", "a", 0},
		{"then the bearer", everywhere, http.Header{"X-Gateway-Token": {"x"}, "Authorization": {"Bearer " + b}}, "access_token=" + a, "b", 1},
		{"then the query", everywhere, http.Header{"Cookie": {"s=" + b}}, "x=%&access%5Ftoken=" + strings.ReplaceAll(a, ".", "%2E"), "a", 0},
		{"then the cookie", everywhere, http.Header{"Cookie": {"s=" + b}}, "access_token=x", "b", 1},
		{"a bad token in the query", everywhere, nil, "access_token=" + a + "x", "", 1},
		{"a broken query", everywhere, nil, "access_token=%zz" + a, "", 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.cfg.Secret = secret
			v, log := open(t, tt.cfg)
			who, presented := v.Identify(&http.Request{Header: tt.header, URL: &url.URL{RawQuery: tt.query}}, start)
			counts := verify.Refusals(v)
			if refused := counts["malformed"] + counts["signature"]; who.Subject != tt.subject || refused != tt.refused || presented != (who.Subject != "" || refused > 0) {
				t.Errorf("got %q, presented = %v, refusals %v; want %q and %d refused", who.Subject, presented, counts, tt.subject, tt.refused)
			}
			if strings.Contains(log.String(), "eyJ") {
				t.Errorf("the log quotes a token: %s", log)
			}
		})
	}
}

func FuzzQueryToken(f *testing.F) {
	f.Add("a=1&t=x%2Ey+z&t=2")
	f.Add("t=%&t;=1&t=a;b&%74=c&t")
	f.Add("&&=&t==")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query) // it keeps what it can read, as URL.Query does
		if got, want := queryToken(query, "t"), values.Get("t"); got != want && strings.Count(query, "&") < 1000 {
			t.Errorf("got %q, but net/url reads %q", got, want)
		}
	})
}
