package redisstore

import (
	"cmp"
	"embed"
	"regexp"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// A program is the one script that does all the work.
type program struct{ source, sha string }

// script returns the Lua files joined into one program. Each file may use what the
// earlier ones define.
var script = sync.OnceValue(func() program {
	var joined []byte
	for _, name := range []string{"request", "owners", "shares", "period", "bucket", "log", "sliding", "permits", "usage", "shortcut", "main", "finish"} {
		part, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are compiled in
		}
		joined = append(joined, part...)
	}
	source := inlineConstants(string(joined))
	return program{source, redis.NewScript(source).Hash()}
})

// inlineConstants removes the comments and the lines like "local A, B = 1, 2" from Lua
// source, and writes each such value in place of its name. Lua 5.1 has no constants, so
// Redis would otherwise make a variable for each on every call, and read it at every use.
func inlineConstants(source string) string {
	declaration := regexp.MustCompile(`^ *local ([A-Z][A-Z_, ]*) = (.+)`)
	word := regexp.MustCompile(`'[^']*'|--.*|\w+`)
	values := map[string]string{}
	inline := func(code string) string {
		return word.ReplaceAllStringFunc(code, func(w string) string {
			if strings.HasPrefix(w, "--") {
				return ""
			}
			return cmp.Or(values[w], w)
		})
	}
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		match := declaration.FindStringSubmatch(line)
		if match == nil {
			lines[i] = inline(line)
			continue
		}
		expressions := strings.Split(inline(match[2]), ", ")
		for n, name := range strings.Split(match[1], ", ") {
			values[name] = "(" + expressions[n] + ")"
		}
		lines[i] = ""
	}
	return strings.Join(lines, "\n")
}
