package admin

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
)

type spec struct {
	Paths      map[string]pathItem
	Components struct {
		Parameters map[string]specParameter
		Responses  map[string]specResponse
		Headers    map[string]yaml.Node
		Schemas    map[string]*schema
	}
}

type pathItem struct {
	Parameters []specParameter
	Operations map[string]operation `yaml:",inline"`
}

type operation struct {
	Parameters []specParameter
	Responses  map[string]specResponse
}

type specParameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type specResponse struct {
	Ref     string `yaml:"$ref"`
	Headers map[string]yaml.Node
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref            string `yaml:"$ref"`
	Type           string
	Enum, Required []string
	Properties     map[string]*schema
	Items          *schema
	Additional     yaml.Node `yaml:"additionalProperties"`
}

var loadSpec = sync.OnceValues(func() (*spec, error) {
	data, err := files.ReadFile("openapi.yaml")
	if err != nil {
		return nil, err
	}
	s := new(spec)
	return s, yaml.Unmarshal(data, s)
})

func refName(ref string) string { return ref[strings.LastIndex(ref, "/")+1:] }

var ginParameter = regexp.MustCompile(`:(\w+)`)

func TestOpenAPIMatchesTheRoutes(t *testing.T) {
	s, err := loadSpec()
	must(t, err)
	var documented, served []string
	for path, item := range s.Paths {
		for method, op := range item.Operations {
			var query []string
			for _, p := range slices.Concat(item.Parameters, op.Parameters) {
				if p.Ref != "" {
					p = s.Components.Parameters[refName(p.Ref)]
				}
				if p.In == "query" {
					query = append(query, p.Name)
				}
			}
			slices.Sort(query)
			documented = append(documented, fmt.Sprint(strings.ToUpper(method), " ", path, " ", query))
		}
	}
	declared := new(server).apiRoutes()
	for _, mounted := range newRig(t).router.Routes() {
		if path, ok := strings.CutPrefix(mounted.Path, "/admin"+apiPrefix); ok {
			i := slices.IndexFunc(declared, func(r route) bool { return r.method == mounted.Method && r.path == path })
			query := slices.Sorted(slices.Values(declared[i].parameters))
			served = append(served, fmt.Sprint(mounted.Method, " ", ginParameter.ReplaceAllString(path, "{$1}"), " ", query))
		}
	}
	for _, op := range served {
		if !slices.Contains(documented, op) {
			t.Errorf("%s is served, but is not in openapi.yaml", op)
		}
	}
	for _, op := range documented {
		if !slices.Contains(served, op) {
			t.Errorf("%s is in openapi.yaml, but is not served", op)
		}
	}
}

func TestOpenAPIIsServedAndWhole(t *testing.T) {
	s, err := loadSpec()
	must(t, err)
	text := newRig(t).api(http.MethodGet, "/openapi.yaml", "").want(http.StatusOK, "openapi: 3.1.0").body
	for _, m := range regexp.MustCompile(`#/components/(\w+)/(\w+)`).FindAllStringSubmatch(text, -1) {
		_, header := s.Components.Headers[m[2]]
		_, response := s.Components.Responses[m[2]]
		found := map[string]bool{
			"parameters": s.Components.Parameters[m[2]].Name != "", "schemas": s.Components.Schemas[m[2]] != nil,
			"headers": header, "responses": response,
		}
		if !found[m[1]] {
			t.Errorf("%s leads nowhere", m[0])
		}
	}
	for _, key := range catalogtext.LimitKeys {
		owner := "Limit"
		if inQueue, ok := strings.CutPrefix(key, "queue."); ok {
			owner, key = "Queue", inQueue
		}
		if s.Components.Schemas[owner].Properties[key] == nil {
			t.Errorf("the schema %s lacks the catalog's field %s", owner, key)
		}
	}
}

// api calls the API, and holds every answer to the OpenAPI file.
func (r *rig) api(method, target, body string, headers ...string) reply {
	r.t.Helper()
	got := send(r.t, r.router, method, "/admin"+apiPrefix+target, body, append([]string{"Content-Type", "application/json"}, headers...)...)
	s, err := loadSpec()
	must(r.t, err)
	for _, fault := range s.faults(method, target, got) {
		r.t.Errorf("%s %s disagrees with openapi.yaml: %s; the answer: %d %s", method, target, fault, got.status, got.body)
	}
	return got
}

func (s *spec) faults(method, target string, got reply) []string {
	path, _, _ := strings.Cut(target, "?")
	path = regexp.MustCompile(`^/(tiers|policies)/.+`).ReplaceAllString(path, "/$1/{name}")
	path = regexp.MustCompile(`^/history/[^/]+`).ReplaceAllString(path, "/history/{id}")
	responses := s.Paths[path].Operations[strings.ToLower(method)].Responses
	response, ok := responses[strconv.Itoa(got.status)]
	if !ok && slices.Contains([]int{400, 403, 413, 415, 503}, got.status) {
		response, ok = responses["default"]
	}
	if response.Ref != "" {
		response = s.Components.Responses[refName(response.Ref)]
	}
	mediaType, _, _ := strings.Cut(got.header.Get("Content-Type"), ";")
	content, listed := response.Content[mediaType]
	_, hasTag := response.Headers["ETag"]
	switch {
	case !ok:
		return []string{"the status is not listed"}
	case listed != (got.body != ""):
		return []string{"the content type " + mediaType + " is not listed"}
	case hasTag != (got.header.Get("ETag") != ""):
		return []string{"the ETag is not as listed"}
	case content.Schema == nil:
		return nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(got.body), &document); err != nil {
		return []string{err.Error()}
	}
	return s.check(content.Schema, document.Content[0], "body")
}

// check is stricter than JSON Schema: a field that is not described is a fault.
func (s *spec) check(want *schema, value *yaml.Node, at string) (faults []string) {
	if want != nil && want.Ref != "" {
		want = s.Components.Schemas[refName(want.Ref)]
	}
	tags := map[string]string{"object": "!!map", "array": "!!seq", "string": "!!str", "integer": "!!int", "boolean": "!!bool"}
	switch {
	case want == nil:
		return []string{at + " is not described"}
	case tags[want.Type] != value.Tag || want.Enum != nil && !slices.Contains(want.Enum, value.Value):
		return []string{fmt.Sprintf("%s is %s %s, want %s %v", at, value.Tag, value.Value, want.Type, want.Enum)}
	case want.Type == "array":
		for _, item := range value.Content {
			faults = append(faults, s.check(want.Items, item, at+"[]")...)
		}
		return faults
	}
	present := map[string]bool{}
	for pair := range slices.Chunk(value.Content, 2) {
		property := want.Properties[pair[0].Value]
		if want.Additional.Kind == yaml.MappingNode {
			if err := want.Additional.Decode(&property); err != nil {
				return []string{err.Error()}
			}
		}
		present[pair[0].Value] = true
		faults = append(faults, s.check(property, pair[1], at+"."+pair[0].Value)...)
	}
	for _, name := range want.Required {
		if !present[name] {
			faults = append(faults, fmt.Sprintf("%s lacks %s, having %v", at, name, slices.Sorted(maps.Keys(present))))
		}
	}
	return faults
}
