// Package accesslog reads requests from receipts and from the access logs of nginx,
// Apache, Gin, Caddy, Traefik and AWS's load balancer. It detects each line's format.
package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

// A Format is a kind of log. The values appear in reports.
type Format string

// The formats.
const (
	Receipts Format = "receipts"
	Combined Format = "combined"
	Gin      Format = "gin"
	Caddy    Format = "caddy"
	Traefik  Format = "traefik"
	ALB      Format = "alb"
)

// FormatNames lists the formats for people.
const FormatNames = "ratelimit's receipts, nginx and Apache combined, Gin's logger, Caddy's JSON, Traefik's JSON and AWS ALB"

// UnknownAddress is the address of an access log's entry that has none.
const UnknownAddress = "unknown"

// Times and durations outside these bounds are taken for damage.
const (
	firstYear, lastYear = 1990, 2199
	maxDuration         = 366 * 24 * time.Hour
)

// An Entry is one request. Its strings share the memory of many lines, so clone those that are kept.
type Entry struct {
	Format Format
	Start  time.Time
	// Duration is known only if HasDuration is set.
	Duration    time.Duration
	HasDuration bool

	// Address is the client's. If the log lists several, it is the last, and Forwarded is set.
	Address   string
	Forwarded bool
	Agent     string
	// Path is decoded, and has no query.
	Method, Path string
	// Status is zero if the log has none.
	Status int
	HungUp bool
	// These three are the values of the [Fields].
	Subject, Account, Tier string
	// Found has a bit for each of the Fields that the line has, in the order of [Fields.List].
	Found uint8

	// Receipt is set for that format, which fills in only the times above.
	Receipt *limiter.Receipt
}

// Fields says where the lines of an access log have what no format has by default.
// Each is empty, "query:NAME", a dotted path in JSON or, in a line of text, a field's
// number from 1, "user", or the NAME of a NAME=VALUE.
type Fields struct {
	Subject, Account, Tier, Address string
	// Duration is in seconds, or has a unit.
	Duration string
}

// List returns the fields in the order of their declaration.
func (f Fields) List() [5]string {
	return [...]string{f.Subject, f.Account, f.Tier, f.Address, f.Duration}
}

// Options are what logs do not say about themselves.
type Options struct {
	// Zone is that of Gin's times. Nil means UTC.
	Zone   *time.Location
	Fields Fields
}

var (
	errUnknown = errors.New("it is in no known format")
	errRequest = errors.New("it has no method and path, so the request reached no application")
)

// A parser reads lines, one at a time.
type parser struct {
	Options
	// words has the fields of a line of text, and json a line of JSON.
	words []string
	json  string
	// target is the request's path and query, as logged.
	target string
	// Neighbouring lines mostly have the same time.
	lastTimeText string
	lastTime     time.Time
}

// parse reads a line, without its ending, into e.
func (p *parser) parse(line string, e *Entry) (err error) {
	*e, p.words, p.json = Entry{}, p.words[:0], ""
	switch kind, _, _ := strings.Cut(line, " "); {
	case strings.Contains(line, "\r"):
		return errors.New("it has a carriage return inside; end lines with LF or CRLF")
	case strings.HasPrefix(line, "{"):
		err = p.parseJSON(line, e)
	case line == "[" || strings.HasPrefix(line, "[{"):
		return errors.New("it starts a JSON array; " + oneToALine + ", with the filter .[]")
	case kind == "[GIN]":
		err = p.parseGin(line, e)
	case kind == "http" || kind == "https" || kind == "h2" || kind == "grpcs" || kind == "ws" || kind == "wss":
		err = p.parseALB(line, e)
	default:
		err = p.parseCombined(line, e)
	}
	if err == nil && e.Receipt == nil {
		err = p.complete(e)
	}
	switch {
	case err != nil:
		return err
	case e.Duration < 0 || e.Duration > maxDuration:
		return fmt.Errorf("its duration is %v", e.Duration)
	case e.Start.Year() < firstYear || e.Start.Year() > lastYear:
		return fmt.Errorf("its time is in the year %d", e.Start.Year())
	}
	return nil
}

// complete fills in the path, the chosen fields and the address of an access log's entry.
func (p *parser) complete(e *Entry) error {
	if e.Method == "" || p.target == "" {
		return errRequest
	}
	path, query, _ := strings.Cut(p.target, "?")
	if !strings.HasPrefix(path, "/") {
		if _, afterScheme, whole := strings.Cut(path, "://"); whole {
			_, rest, _ := strings.Cut(afterScheme, "/")
			path = "/" + rest
		}
	}
	e.Path = path
	if decoded, err := url.PathUnescape(path); err == nil {
		e.Path = decoded
	}

	var values [5]string
	for i, name := range p.Fields.List() {
		if name == "" {
			continue
		}
		if value := strings.TrimSpace(p.field(name, query)); value != "" && value != "-" {
			values[i], e.Found = value, e.Found|1<<i
		}
	}
	e.Subject, e.Account, e.Tier, e.Address = values[0], values[1], values[2], cmp.Or(values[3], e.Address)
	if text := values[4]; text != "" && !e.HasDuration {
		duration, err := parseDuration(text)
		if err != nil {
			return err
		}
		e.endedAfter(duration)
	}
	// A client can forge all of a list but its end, which the nearest proxy wrote.
	if comma := strings.LastIndexByte(e.Address, ','); comma >= 0 {
		e.Address, e.Forwarded = strings.TrimSpace(e.Address[comma+1:]), true
	}
	if e.Address == "" || e.Address == "-" {
		e.Address = UnknownAddress
	}
	return nil
}

// endedAfter takes Start for the time at which a request of this duration ended.
func (e *Entry) endedAfter(d time.Duration) {
	e.Start, e.Duration, e.HasDuration = e.Start.Add(-d), d, true
}

// field returns the value of one of the [Fields] in the line at hand.
func (p *parser) field(name, query string) string {
	if key, ok := strings.CutPrefix(name, "query:"); ok {
		values, _ := url.ParseQuery(query) // it keeps the pairs that it can read
		return values.Get(key)
	}
	if p.json != "" {
		return jsonField(p.json, name)
	}
	return textField(p.words, name)
}

// parseDuration reads seconds, or a duration with its unit.
func parseDuration(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds <= maxDuration.Seconds() {
		return time.Duration(seconds*1e6+0.5) * time.Microsecond, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a duration", text)
	}
	return d, nil
}

// exampleTime shows a layout to people.
var exampleTime = time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)

func (p *parser) parseTime(layout, text string) (time.Time, error) {
	if text != p.lastTimeText || text == "" {
		t, err := time.ParseInLocation(layout, text, cmp.Or(p.Zone, time.UTC))
		if err != nil {
			return t, fmt.Errorf("%.40q is not a time such as %s", text, exampleTime.Format(layout))
		}
		p.lastTimeText, p.lastTime = text, t
	}
	return p.lastTime, nil
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || len(text) != 3 || status < 0 {
		return 0, fmt.Errorf("%.40q is not a status", text)
	}
	return status, nil
}
