package gormstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
)

// A content is one item's rows, as text. Unlike the types of package tiers it
// can hold whatever was typed into the tables. Nil is an item that does not
// exist. Its JSON is the history's stored format.
type content struct {
	// Tier is the default tier, or an override's.
	Tier           string     `json:"tier,omitempty"`
	Rank           string     `json:"rank,omitempty"`
	Unlimited      string     `json:"unlimited,omitempty"`
	Skip           string     `json:"skip,omitempty"`
	UnlimitedTiers string     `json:"unlimited_tiers,omitempty"`
	Anchor         string     `json:"anchor_us,omitempty"`
	Expires        string     `json:"expires_us,omitempty"`
	Note           string     `json:"note,omitempty"`
	Limits         []limitRow `json:"limits,omitempty"`

	// Orphaned is set for limits whose tier or policy has no row, and
	// Duplicated for one that has two, spelled differently.
	Orphaned   bool `json:"orphaned,omitempty"`
	Duplicated bool `json:"duplicated,omitempty"`

	// Used is what a usage reset found, or left.
	Used []usedUnits `json:"used,omitempty"`
}

type usedUnits struct {
	Limit string `json:"limit"`
	Units int64  `json:"units"`
}

// A digest stands for a content. The zero digest stands for none.
type digest [16]byte

func (c *content) digest() digest {
	if c == nil {
		return digest{}
	}
	buffer := make([]byte, 0, 512)
	add := func(fields ...string) {
		for _, field := range fields {
			buffer = append(binary.AppendUvarint(buffer, uint64(len(field))), field...)
		}
	}
	add(c.Tier, c.Rank, c.Unlimited, c.Skip, c.UnlimitedTiers, c.Anchor, c.Expires, c.Note,
		strconv.FormatBool(c.Orphaned), strconv.FormatBool(c.Duplicated))
	for i := range c.Limits {
		add(c.Limits[i].tier)
		add(c.Limits[i].fields[:]...)
	}
	sum := sha256.Sum256(buffer)
	return digest(sum[:len(digest{})])
}

func (c *content) version() string {
	if c == nil {
		return ""
	}
	d := c.digest()
	return hex.EncodeToString(d[:])
}

func (c *content) marshal() (string, error) {
	if c == nil {
		return "", nil
	}
	data, err := json.Marshal(c)
	return string(data), err
}

func unmarshalContent(data string) (c *content, err error) {
	if data != "" {
		err = json.Unmarshal([]byte(data), &c)
	}
	return c, err
}

// String shows the content much as the catalog file would, one limit to a line.
func (c *content) String() string {
	if c == nil {
		return ""
	}
	var lines []string
	add := func(format, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf(format, value))
		}
	}
	add("tier: %s", c.Tier)
	add("rank: %s", c.Rank)
	add("unlimited: %s", c.Unlimited)
	add("anchor: %s", showTime(c.Anchor))
	add("expires: %s", showTime(c.Expires))
	add("note: %q", c.Note)
	add("skip: [%s]", strings.Join(splitNames(c.Skip), ", "))
	heading := ""
	for _, row := range c.Limits {
		next := "limits:"
		if row.tier != "" {
			next = "limits for " + row.tier + ":"
		}
		if next != heading {
			lines, heading = append(lines, next), next
		}
		add("  - %s", row.String())
	}
	add("unlimited for: [%s]", strings.Join(splitNames(c.UnlimitedTiers), ", "))
	for _, u := range c.Used {
		lines = append(lines, fmt.Sprintf("%s: %d used", u.Limit, u.Units))
	}
	if len(lines) == 0 {
		return "{}"
	}
	return strings.Join(lines, "\n")
}

func showTime(micros string) string {
	if n := nullNumber(micros); n.Valid {
		return catalogtext.FormatTime(time.UnixMicro(n.Int64))
	}
	return micros
}

func splitNames(list string) []string {
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		if name = catalogtext.Name(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
