package tiers

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// readJSON builds the tree of valid JSON. The YAML parser will not do: it
// refuses escaped surrogate pairs and some tabs, and folds U+2028 in strings.
func readJSON(text []byte) (*yaml.Node, *Problem) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	document := &yaml.Node{}
	open := []*yaml.Node{document}
	line, counted := 1, int64(0)
	for len(document.Content) == 0 || len(open) > 1 {
		token, err := decoder.Token()
		if err != nil {
			return nil, problemAt(line, fmt.Sprintf("this is not valid JSON (%v); check the brackets and quotes", err))
		}
		line += lineBreaks(text[counted:decoder.InputOffset()])
		counted = decoder.InputOffset()

		n := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind = yaml.MappingNode
		case json.Delim('['):
			n.Kind = yaml.SequenceNode
		case nil:
			n.Tag, n.Value = "!!null", "null"
		default:
			n.Style, n.Value = yaml.DoubleQuotedStyle, fmt.Sprint(token)
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			open = append(open, n)
		}
	}
	return document.Content[0], nil
}
