package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"
	"github.com/tidwall/gjson"

	"github.com/ratelimit/ratelimit/internal/receiptline"
	"github.com/ratelimit/ratelimit/limiter"
)

const oneToALine = "each request must be one object on a line of its own, as jq -c writes them"

// parseJSON reads a receipt, or a line of Caddy or Traefik.
func (p *parser) parseJSON(line string, e *Entry) error {
	// The search is only a quick test: a header could have the same name.
	if strings.Contains(line, `"duration_ns"`) && gjson.Get(line, "version").Exists() {
		return parseReceipt(line, e)
	}
	if !gjson.Valid(line) {
		return errors.New("it is not whole JSON; " + oneToALine)
	}
	p.json = line
	switch {
	case strings.Contains(line, `"StartUTC"`) && gjson.Get(line, "StartUTC").Exists():
		return p.parseTraefik(line, e)
	case strings.HasPrefix(gjson.Get(line, "logger").Str, "http.log.access"):
		return p.parseCaddy(line, e)
	}
	return errors.New("it is JSON, but neither a receipt nor a request of Caddy or Traefik")
}

// decodeReceipt gives plain, whole JSON to a decoder that is about twice as fast. All else
// goes to the standard one, which is stricter and has the better errors.
func decodeReceipt(line string) (limiter.Receipt, error) {
	text := []byte(line)
	if isPlain(line) && gjson.Valid(line) {
		if r, err := receiptline.DecodeWith(fastjson.Unmarshal, text); err == nil {
			return r, nil
		}
	}
	return receiptline.Decode(text)
}

// isPlain reports whether a line is ASCII without escapes, and has neither of the things that
// the fast decoder misreads: a number that could overflow, and a key with a capital letter.
func isPlain(line string) bool {
	const safeDigits = 18
	// capital says whether the latest string had one.
	digits, quoted, capital := 0, false, false
	for _, c := range []byte(line) {
		if digits++; c < '0' || c > '9' {
			digits = 0
		}
		switch {
		case digits > safeDigits || c == '\\' || c >= utf8.RuneSelf || c == ':' && !quoted && capital:
			return false
		case c == '"':
			quoted, capital = !quoted, capital && quoted
		case c >= 'A' && c <= 'Z':
			capital = true
		}
	}
	return true
}

func parseReceipt(line string, e *Entry) error {
	r, err := decodeReceipt(line)
	if err != nil {
		return err
	}
	switch r.Outcome {
	case limiter.Allowed, limiter.Refused, limiter.Denied, limiter.Unavailable, limiter.Abandoned:
	default:
		return fmt.Errorf("its outcome is %.40q", r.Outcome)
	}
	least := min(r.EstimatedCost, r.Cost, int64(r.Waited))
	for _, amounts := range [...]map[string]int64{r.EstimatedMeters, r.Meters} {
		for _, amount := range amounts {
			least = min(least, amount)
		}
	}
	if least < 0 {
		return errors.New("it has a negative amount")
	}
	*e = Entry{Format: Receipts, Start: r.Start, Duration: r.Duration, HasDuration: true, Receipt: &r}
	return nil
}

func (p *parser) parseCaddy(line string, e *Entry) (err error) {
	var ended, duration, request, status gjson.Result
	for key, value := range gjson.Parse(line).ForEach {
		switch key.Str {
		case "ts":
			ended = value
		case "duration":
			duration = value
		case "request":
			request = value
		case "status":
			status = value
		}
	}
	if e.Status, err = jsonStatus(status); err != nil {
		return err
	}
	var peer string
	p.target = ""
	for key, value := range request.ForEach {
		switch key.Str {
		case "client_ip":
			e.Address = value.Str
		case "remote_ip":
			peer = value.Str
		case "remote_addr":
			peer = withoutPort(value.Str)
		case "method":
			e.Method = value.Str
		case "uri":
			p.target = value.Str
		case "headers":
			e.Agent = value.Get("User-Agent.0").Str
		}
	}
	e.Format, e.Address = Caddy, cmp.Or(e.Address, peer)
	if ended.Type == gjson.Number && ended.Num > 0 && ended.Num < 1e11 {
		e.Start = time.UnixMicro(int64(math.Round(ended.Num * 1e6)))
	} else if e.Start, err = p.parseTime(time.RFC3339, ended.String()); err != nil {
		// Caddy's time_format iso8601 has no colon in its offset.
		if e.Start, _ = p.parseTime("2006-01-02T15:04:05Z0700", ended.String()); e.Start.IsZero() {
			return err
		}
	}
	if duration.Exists() {
		d, err := parseDuration(duration.String())
		if err != nil {
			return err
		}
		e.endedAfter(d)
	}
	return nil
}

func (p *parser) parseTraefik(line string, e *Entry) (err error) {
	var start string
	e.Format, p.target = Traefik, ""
	for key, value := range gjson.Parse(line).ForEach {
		switch key.Str {
		case "StartUTC":
			start = value.Str
		case "Duration":
			e.Duration, e.HasDuration = time.Duration(value.Int()), value.Type == gjson.Number
		case "ClientHost":
			e.Address = value.Str
		case "RequestMethod":
			e.Method = value.Str
		case "RequestPath":
			p.target = value.Str
		case "DownstreamStatus":
			if e.Status, err = jsonStatus(value); err != nil {
				return err
			}
		case "request_User-Agent":
			e.Agent = value.Str
		}
	}
	e.HungUp = e.Status == nginxHungUp // Traefik borrows it
	e.Start, err = p.parseTime(time.RFC3339, start)
	return err
}

// jsonStatus reads a status. It is zero if the log leaves it out, or no answer was sent.
func jsonStatus(value gjson.Result) (int, error) {
	if value.Type == gjson.Null || value.String() == "0" {
		return 0, nil
	}
	return parseStatus(value.String())
}

// jsonField returns the value at a dotted path. Of a list, as Caddy logs each header, it takes the last.
func jsonField(line, path string) string {
	values := gjson.Get(line, path).Array()
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1].String()
}
