package tiers_test

import (
	"os"
	"regexp"
	"testing"
)

func TestManualShowsValidCatalogs(t *testing.T) {
	page, err := os.ReadFile("../docs/catalog.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```yaml(.*?)```").FindAllSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no YAML")
	}
	for _, block := range blocks {
		wantRoundTrip(t, parse(t, string(block[1])))
	}
}
