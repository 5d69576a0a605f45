package redisstore

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
)

// The test covers the kinds that do not exist yet, up to the one that resets are
// stored under.
func TestEveryKindHasAJobOfItsOwn(t *testing.T) {
	taken := map[job]bool{jobRenew: true, jobReading: true, jobReconcile: true, jobReset: true}
	for kind := count.Kind(1); kind < resetKind; kind++ {
		j := chargeItem(actionTake, &count.Charge{Rule: &count.Rule{Kind: kind}}, 0).job
		if taken[j] {
			t.Errorf("kind %d is sent as job %d, which means something else to the script", kind, j)
		}
		taken[j] = true
	}
}

func TestConstantsAreWrittenInPlace(t *testing.T) {
	source := "local A, B_C = 1, 'x' -- two\n  local D = A + 2\nf(2 * D, B_C, 'A -- D', AD) -- A isn't D"
	if got, want := inlineConstants(source), "\n\nf(2 * ((1) + 2), ('x' ), 'A -- D', AD) "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	// A constant that is used before its declaration would fail only when its branch ran.
	for _, word := range regexp.MustCompile(`'[^']*'|\w+`).FindAllString(script().source, -1) {
		if word[0] >= 'A' && word[0] <= 'Z' && word != "KEYS" && word != "ARGV" {
			t.Errorf("the script still names %s", word)
		}
	}
}

// inlineConstants knows no scopes, so a name that was declared twice would keep its second value.
func TestEachConstantIsDeclaredOnce(t *testing.T) {
	files, _ := fs.Glob(luaFiles, "lua/*.lua")
	declaredIn := map[string]string{}
	for _, file := range files {
		source, _ := luaFiles.ReadFile(file)
		for _, match := range regexp.MustCompile(`(?m)^ *local ([A-Z][A-Z_, ]*) =`).FindAllSubmatch(source, -1) {
			for name := range strings.SplitSeq(string(match[1]), ", ") {
				if other, twice := declaredIn[name]; twice {
					t.Errorf("%s is declared in %s and again in %s", name, other, file)
				}
				declaredIn[name] = file
			}
		}
	}
	if len(declaredIn) == 0 {
		t.Error("no constant was found")
	}
}

func TestAReplyMustAnswerEveryChargeAndNoMore(t *testing.T) {
	c := newCall()
	c.add(probeItem, "key", "")
	c.add(probeItem, "other key", "")
	run := scriptRun{calls: []*call{c}}
	whole := string(appendNumbers(nil, 1000, 0, 5, 2000, -1, 3000, 7))
	if want := (results{{used: 5, expires: 2000}, {wait: 7, expires: 3000}}); !run.readResults(whole) || !slices.Equal(c.reply, want) {
		t.Errorf("got %+v, want %+v", c.reply, want)
	}
	for size := range len(whole) {
		if run.readResults(whole[:size]) || run.readResults(whole+whole[:size+1]) {
			t.Errorf("a reply that was cut to %d bytes, or had one more than that added, was accepted", size)
		}
	}
}
