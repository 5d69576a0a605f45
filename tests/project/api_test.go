package project

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite api.txt, and list new migrations and fixtures")

const listing = root + "/api.txt"

func TestTheExportedAPIIsAsListed(t *testing.T) {
	var lines []string
	imports := newImporter(t)
	for path, p := range packages(t) {
		if !p.public() {
			continue
		}
		loaded, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range loaded.Scope().Names() {
			if object := loaded.Scope().Lookup(name); object.Exported() {
				for _, line := range describe(object) {
					lines = append(lines, p.Name+": "+line)
				}
			}
		}
	}
	slices.Sort(lines)
	if *update {
		if err := os.WriteFile(listing, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	text, err := os.ReadFile(listing)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("removed or changed, which breaks programs: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(listed, line) {
			t.Errorf("new, and permanent once released; if that is meant, run this test with -update: %s", line)
		}
	}
}

// describe gives a line for the object, and for each exported field and method.
func describe(object types.Object) []string {
	qualify := func(p *types.Package) string {
		if p == object.Pkg() {
			return ""
		}
		return p.Name()
	}
	if constant, ok := object.(*types.Const); ok {
		return []string{types.ObjectString(object, qualify) + " = " + constant.Val().ExactString()}
	}
	named, isNamed := object.Type().(*types.Named)
	if _, isType := object.(*types.TypeName); !isType || !isNamed {
		return []string{types.ObjectString(object, qualify)}
	}

	head := "type " + object.Name()
	var lines []string
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, head+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprint(head, " struct, ", field.Name(), " ", types.TypeString(field.Type(), qualify)))
			}
		}
	default:
		lines = append(lines, head+" "+types.TypeString(underlying, qualify))
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, types.ObjectString(method.Obj(), qualify))
		}
	}
	return lines
}
