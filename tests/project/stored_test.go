package project

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// storedFiles matches the migrations, and the fixtures of each format in docs/compatibility.md.
var storedFiles = []string{
	"migrations/*/*.sql", "store/gormstore/testdata/*.yaml", "store/gormstore/testdata/*/*",
	"store/redisstore/testdata/*", "tiers/testdata/*.yaml", "internal/receiptline/testdata/*",
}

const checksums = "testdata/stored.sha256"

// With -update, the test adds the checksums of new files. It never changes or removes one.
func TestNoMigrationOrFixtureIsEdited(t *testing.T) {
	list, err := os.ReadFile(checksums)
	if err != nil {
		t.Fatal(err)
	}
	listed := map[string]string{}
	for line := range strings.Lines(string(list)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		listed[name] = sum
	}
	for _, pattern := range storedFiles {
		names, err := fs.Glob(os.DirFS(root), pattern)
		if len(names) == 0 {
			t.Errorf("no file matches %s (%v)", pattern, err)
		}
		for _, name := range names {
			switch sum := checksumOf(t, name); {
			case listed[name] == "" && *update:
				list = fmt.Appendf(list, "%s  %s\n", sum, name)
			case listed[name] == "":
				t.Errorf("%s is new, and permanent once released; if that is meant, run this test with -update", name)
			case listed[name] != sum:
				t.Errorf("%s has been edited; restore it, and put the change in a new migration or fixture", name)
			}
			delete(listed, name)
		}
	}
	for name := range listed {
		t.Errorf("%s has been removed; restore it, since stored data must keep opening", name)
	}
	if *update {
		if err := os.WriteFile(checksums, list, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// checksumOf ignores the line endings that a checkout on Windows may give a file.
func checksumOf(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(os.DirFS(root), name)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", sha256.Sum256(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))))
}
