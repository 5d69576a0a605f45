package admin

import (
	"slices"
	"strings"
)

// A diffRow is one field or limit that differs between two versions of an item.
type diffRow struct {
	Label string
	// A side is nil if that version lacks the row.
	Before, After []fragment
}

type fragment struct {
	Text    string
	Changed bool
}

type diffLine struct {
	label string
	parts []string
}

// diff compares two items as the store shows them. It pairs limits by name, and
// marks the fields that differ.
func diff(before, after string) []diffRow {
	oldLines, newLines := diffLines(before), diffLines(after)
	old, kept := map[string][]string{}, map[string]bool{}
	for _, line := range oldLines {
		old[line.label] = line.parts
	}
	var rows []diffRow
	for _, line := range newLines {
		kept[line.label] = true
		if was := old[line.label]; !slices.Equal(was, line.parts) {
			rows = append(rows, diffRow{line.label, fragments(was, line.parts), fragments(line.parts, was)})
		}
	}
	for _, line := range oldLines {
		if !kept[line.label] {
			rows = append(rows, diffRow{line.label, fragments(line.parts, nil), nil})
		}
	}
	return rows
}

// diffLines keeps a line whole unless it knows its shape, since the store may
// change its layout.
func diffLines(text string) []diffLine {
	var lines []diffLine
	scope := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		limit, isLimit := strings.CutPrefix(line, "- {name: ")
		label, value, isField := strings.Cut(line, ": ")
		switch {
		case isLimit:
			parts := strings.Split(strings.TrimSuffix(limit, "}"), ", ")
			lines = append(lines, diffLine{parts[0] + scope + " limit", parts[1:]})
		case isField:
			lines = append(lines, diffLine{label, []string{value}})
		case strings.HasPrefix(line, "limits"):
			scope = ""
			if tier, ok := strings.CutPrefix(line, "limits for "); ok {
				scope = " (" + strings.TrimSuffix(tier, ":") + ")"
			}
		case line != "{}":
			lines = append(lines, diffLine{line, []string{line}})
		}
	}
	return lines
}

func fragments(parts, other []string) []fragment {
	var list []fragment
	for _, part := range parts {
		list = append(list, fragment{part, other != nil && !slices.Contains(other, part)})
	}
	return list
}
