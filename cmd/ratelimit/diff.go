package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/ratelimit/ratelimit/store/gormstore"
)

const nothingChanged = "No changes."

func printChange(out io.Writer, c gormstore.Change) {
	verb := "change"
	switch {
	case c.Key.Kind == gormstore.KindUsage:
		verb = "reset"
		if c.Before == c.After { // no quota had been used
			c.Before, c.After = "", ""
		}
	case c.Before == "":
		verb = "add"
	case c.After == "":
		verb = "remove"
	}
	fmt.Fprintln(out, verb, printable(c.Key.String()))
	for _, line := range diffLines(linesOf(c.Before), linesOf(c.After)) {
		fmt.Fprintln(out, printable(line))
	}
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// diffLines marks every line as kept, removed (-) or added (+), keeping as many
// as it can. Items are short, so all lines stay as context.
func diffLines(before, after []string) []string {
	// kept[i][j] is how many lines before[i:] and after[j:] can share.
	kept := make([][]int32, len(before)+1)
	for i := len(before); i >= 0; i-- {
		kept[i] = make([]int32, len(after)+1)
		for j := len(after) - 1; j >= 0 && i < len(before); j-- {
			if before[i] == after[j] {
				kept[i][j] = kept[i+1][j+1] + 1
			} else {
				kept[i][j] = max(kept[i+1][j], kept[i][j+1])
			}
		}
	}
	var lines []string
	for i, j := 0, 0; i < len(before) || j < len(after); {
		switch {
		case i < len(before) && j < len(after) && before[i] == after[j]:
			lines = append(lines, "    "+before[i])
			i, j = i+1, j+1
		case j == len(after) || i < len(before) && kept[i+1][j] >= kept[i][j+1]:
			lines = append(lines, "-   "+before[i])
			i++
		default:
			lines = append(lines, "+   "+after[j])
			j++
		}
	}
	return lines
}
