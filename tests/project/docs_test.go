package project

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/tiers"
)

// surroundings is what a Go snippet may take for granted.
const surroundings = `package snippet
import (
	"cmp"; "context"; "errors"; "fmt"; "log"; "log/slog"; "net/http"; "os"; "strconv"; "strings"; "time"
	"crypto/ecdsa"; "net/http/httptest"; "net/http/httputil"; "net/netip"; "net/url"; "slices"; "sync/atomic"; "testing"; "testing/synctest"
	"github.com/coder/websocket"
	"github.com/gin-contrib/cors"
	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	"github.com/libtnb/sqlite"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"MODULE"; "MODULE/admin"; "MODULE/metrics"; "MODULE/migrations"; "MODULE/receipts"; "MODULE/tiers"
	"MODULE/store/gormstore"; "MODULE/store/memstore"; "MODULE/store/redisstore"
	LIMITER
)
var (
	ctx context.Context; err error; db *gorm.DB; plans *gormstore.Store; catalog *tiers.Catalog
	r *gin.Engine; c *gin.Context; handler gin.HandlerFunc; server *http.Server; secret []byte
	client redis.UniversalClient; socket *websocket.Conn
)
`

var (
	fenced      = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	link        = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	limiterType = regexp.MustCompile(`limiter\.(Limit|LimitStatus|Status|Counter|Queue)\b`)
)

func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob(root + "/docs/*.md")
	texts := map[string]string{}
	for _, path := range append(paths, root+"/README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

func TestEverySnippetCompiles(t *testing.T) {
	imports, checked := newImporter(t), 0
	for path, text := range pages(t) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			var err error
			switch language, code := block[1], block[2]; {
			case language == "go":
				err = compile(imports, code)
			case language == "yaml" && strings.Contains(code, "default_tier:"):
				_, err = tiers.Parse([]byte(code))
			default:
				continue
			}
			if checked++; err != nil {
				t.Errorf("%s:\n%s\n%v", path, block[2], err)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d snippets were found", checked)
	}
}

// compile takes a whole program, declarations or statements. Only a whole
// program has to use all that it declares.
func compile(imports types.Importer, code string) error {
	whole := strings.HasPrefix(code, "package ")
	if !whole {
		// The name "limiter" is a package to some snippets, and a variable to the rest.
		prelude := strings.ReplaceAll(surroundings, "LIMITER", "") + "var limiter *ratelimit.Limiter\n"
		if limiterType.MatchString(code) {
			prelude = strings.ReplaceAll(surroundings, "LIMITER", `"MODULE/limiter"`)
		}
		if !strings.HasPrefix(code, "func ") {
			code = "func _() error {\n" + code + "return nil\n}"
		}
		code = strings.ReplaceAll(prelude, "MODULE", module) + code
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "snippet.go", code, 0)
	if err != nil {
		return err
	}
	var faults []error
	config := types.Config{Importer: imports, Error: func(err error) {
		if whole || !strings.Contains(err.Error(), "and not used") {
			faults = append(faults, err)
		}
	}}
	_, _ = config.Check("snippet", files, []*ast.File{file}, nil) // faults has its errors
	return errors.Join(faults...)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target, anchor := path, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchorsIn(t, target), anchor) {
				t.Errorf("%s: %s has no heading for %s", path, target, anchor)
			}
		}
	}
}

// anchorsIn returns the anchors of a page's headings, as GitHub makes them.
func anchorsIn(t *testing.T, path string) (anchors []string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(string(text), ""), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
