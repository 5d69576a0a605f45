package project

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func isHeavy(importPath string) bool {
	return slices.ContainsFunc([]string{"gorm", "redis", "prometheus", "sqlite", "mysql", "pgx", "lib/pq", "cobra"},
		func(heavy string) bool { return strings.Contains(importPath, heavy) })
}

func TestTheRootCompilesNoHeavyLibrary(t *testing.T) {
	deps := packages(t)[module].Deps
	if !slices.Contains(deps, "github.com/gin-gonic/gin") {
		t.Fatalf("the listing is wrong: %v", deps)
	}
	for _, dep := range deps {
		if isHeavy(dep) {
			t.Errorf("importing the root compiles %s", dep)
		}
	}
}

// An application's go mod tidy also loads the tests of every package that it compiles.
func TestTheTestsOfTheRootsPackagesImportNoHeavyLibrary(t *testing.T) {
	all := packages(t)
	for _, name := range append([]string{module}, all[module].Deps...) {
		if !strings.HasPrefix(name, module) {
			continue
		}
		for _, imported := range slices.Concat(all[name].TestImports, all[name].XTestImports) {
			if isHeavy(imported) || slices.ContainsFunc(all[imported].Deps, isHeavy) {
				t.Errorf("the tests of %s import %s; move them to tests/", name, imported)
			}
		}
	}
}

// The table is the one in docs/architecture.md. The standard library is open to all.
func TestImportsPointOneWay(t *testing.T) {
	const gin = "github.com/gin-gonic/gin"
	allowed := map[string][]string{
		".":                   {gin, "ginmw", "caller", "tiers", "limiter", "internal/address", "internal/engine", "internal/verify", "internal/wiring"},
		"ginmw":               {gin, "caller", "limiter", "internal/engine", "internal/httpanswer", "internal/wiring"},
		"internal/httpanswer": {"limiter", "internal/count", "internal/result"},
		"internal/engine": {"tiers", "limiter", "internal/balance", "internal/catalogtext", "internal/clock", "internal/count", "internal/failover", "internal/feed",
			"internal/activity", "internal/observe", "internal/queue", "internal/reload", "internal/result", "internal/rules", "internal/usage"},
		"internal/activity": {"tiers", "limiter", "internal/catalogtext", "internal/clock", "internal/count", "internal/feed", "internal/result"},
		"internal/balance":  {"limiter", "internal/count", "internal/feed", "internal/rules"},
		"internal/result":   {"limiter", "internal/balance", "internal/count", "internal/rules"},
		"internal/queue":    {"limiter", "internal/count", "internal/rules"},
		"internal/usage":    {"limiter", "internal/balance", "internal/clock", "internal/count", "internal/feed", "internal/observe", "internal/rules"},
		"internal/reload":   {"internal/clock", "internal/count", "internal/feed", "internal/observe", "internal/rules"},
		"internal/failover": {"store/memstore", "internal/clock", "internal/count", "internal/observe"},
		"internal/rules":    {"tiers", "limiter", "internal/catalogtext", "internal/count", "internal/feed"},
		"internal/impact":   {"tiers", "limiter", "internal/catalogtext", "internal/feed", "internal/rules"},
		"internal/observe":  {"internal/result"},
		"internal/clock":    {"internal/count"},
		"caller":            {"github.com/golang-jwt/jwt/v5", "internal/address", "internal/verify"},
		"internal/verify":   {},
		"internal/address":  {},
		"tiers":             {"limiter", "internal/catalogitem", "internal/catalogtext", "internal/seal", "go.yaml.in/yaml/v3", "golang.org/x/text"},
		"limiter":           {"internal/count"},
		"internal/count":    {},
		"store/memstore":    {"internal/count"},
		"store/redisstore":  {"internal/count", "github.com/redis/go-redis/v9"},
		"store/gormstore":   {"gorm.io/gorm", "tiers", "limiter", "migrations", "internal/feed", "internal/catalogtext", "internal/count"},
		"migrations":        {},

		"receipts":             {"limiter", "internal/receiptline"},
		"internal/receiptline": {"limiter"},

		"internal/replayreport": {"internal/replay", "internal/catalogtext"},
		"internal/replay": {"tiers", "limiter", "store/memstore", "golang.org/x/text", "internal/accesslog", "internal/address", "internal/catalogtext",
			"internal/clock", "internal/count", "internal/disksort", "internal/engine", "internal/rules"},
		"internal/accesslog": {"limiter", "internal/receiptline", "github.com/goccy/go-json", "github.com/tidwall/gjson", "golang.org/x/text"},
		"internal/disksort":  {},

		"admin":                   {gin, module, "admin/internal", "store/gormstore", "internal/engine", "internal/wiring"},
		"admin/internal/api":      append(adminRooms("web", "unlock", "customer", "traffic", "database", "words", "lists"), "store/gormstore", "tiers", "limiter", "internal/catalogitem", "internal/catalogtext", "internal/count", "internal/engine", "internal/feed"),
		"admin/internal/console":  append(adminRooms("forms", "web", "unlock", "kinds", "customer", "traffic", "database", "words", "lists"), "store/gormstore", "tiers", "limiter", "internal/catalogtext", "internal/feed", "internal/impact"),
		"admin/internal/forms":    append(adminRooms("words", "lists"), "store/gormstore", "tiers", "limiter", "internal/catalogtext"),
		"admin/internal/web":      append(adminRooms("kinds", "customer", "traffic", "words", "lists"), gin, "store/gormstore", "tiers", "internal/catalogtext", "internal/engine"),
		"admin/internal/customer": append(adminRooms("traffic", "words", "lists"), "tiers", "limiter", "internal/catalogtext", "internal/count", "internal/engine", "internal/feed"),
		"admin/internal/database": append(adminRooms("words"), "store/gormstore", "tiers", "internal/feed", "internal/impact"),
		"admin/internal/unlock":   {"internal/catalogtext", "internal/count", "internal/engine"},
		"admin/internal/kinds":    append(adminRooms("words"), "store/gormstore"),
		"admin/internal/traffic":  {"internal/activity", "internal/feed"},
		"admin/internal/words":    {"tiers", "limiter", "internal/catalogtext", "internal/count"},
		"admin/internal/lists":    {},
		"internal/catalogitem":    {"internal/seal"},
		"internal/catalogtext":    {"limiter"},
	}
	all := packages(t)
	for name, may := range allowed {
		p, found := all[path.Join(module, name)]
		if !found {
			t.Errorf("there is no package %s", name)
		}
		for _, imported := range p.Imports {
			short := strings.TrimPrefix(imported, module+"/")
			if !all[imported].Standard && !slices.ContainsFunc(may, func(m string) bool { return strings.HasPrefix(short+"/", m+"/") }) {
				t.Errorf("%s imports %s", name, short)
			}
		}
	}
}

// adminRooms returns the paths of packages below admin/internal.
func adminRooms(names ...string) []string {
	for i, name := range names {
		names[i] = "admin/internal/" + name
	}
	return names
}
