package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// longTimeout is a deadline for Redis that a busy machine does not reach.
const longTimeout = 10 * time.Second

// yearZone is a time zone whose year does not end while the tests run.
var yearZone = func() string {
	if now := time.Now().UTC(); now.Add(time.Hour).Year() != now.Year() {
		return "Asia/Tokyo" // where it ended hours ago
	}
	return "UTC"
}()

// An instance is a process that serves a setup.
type instance struct {
	t       *testing.T
	url     string
	client  *http.Client
	process *exec.Cmd
	input   io.Closer
	logPath string
	// doomed is set if the process is to be killed, so that its requests may fail.
	doomed atomic.Bool
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startFleet starts n instances at once.
func startFleet(t *testing.T, n int, s setup) []*instance {
	t.Helper()
	return startProgram(t, os.Args[0], n, s)
}

// startProgram is startFleet for a given build of these tests.
func startProgram(t *testing.T, program string, n int, s setup) []*instance {
	t.Helper()
	text, err := json.Marshal(s)
	check(t, err)
	fleet, outputs := make([]*instance, n), make([]io.Reader, n)
	for i := range fleet {
		in := &instance{
			t: t, process: exec.Command(program), logPath: filepath.Join(t.TempDir(), "log"),
			client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: time.Minute},
		}
		log, err := os.Create(in.logPath)
		check(t, err)
		in.process.Env, in.process.Stderr = append(os.Environ(), setupVariable+"="+string(text), "GORACE=atexit_sleep_ms=0"), log
		in.input, err = in.process.StdinPipe()
		check(t, err)
		outputs[i], err = in.process.StdoutPipe()
		check(t, err)
		check(t, in.process.Start())
		check(t, log.Close())
		t.Cleanup(func() {
			in.kill()
			if log := in.log(); t.Failed() || strings.Contains(log, "DATA RACE") {
				t.Errorf("the log of instance %d:\n%s", i, log[max(len(log)-8000, 0):])
			}
		})
		fleet[i] = in
	}
	for i, in := range fleet {
		address, err := bufio.NewReader(outputs[i]).ReadString('\n')
		check(t, err)
		in.url = "http://" + strings.TrimSpace(address)
	}
	return fleet
}

func (in *instance) log() string {
	text, _ := os.ReadFile(in.logPath)
	return string(text)
}

// kill is kill -9.
func (in *instance) kill() {
	in.doomed.Store(true)
	_ = in.process.Process.Kill()
	_ = in.process.Wait()
	in.client.CloseIdleConnections()
}

func (in *instance) stop() {
	in.t.Helper()
	in.client.CloseIdleConnections()
	check(in.t, in.input.Close())
	check(in.t, in.process.Wait())
}

var tokens sync.Map

// token signs one for a subject. A subject such as "acme/ann" is a member of the account "acme".
func token(subject string) string {
	if known, ok := tokens.Load(subject); ok {
		return known.(string)
	}
	claims := jwt.MapClaims{"sub": subject, "exp": time.Now().Add(24 * time.Hour).Unix()}
	if account, _, ok := strings.Cut(subject, "/"); ok {
		claims["account"] = account
	}
	signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
	tokens.Store(subject, signed)
	return signed
}

// open returns once the headers have come. The status is 0 after an error.
func (in *instance) open(ctx context.Context, path, subject string) (status int, body io.ReadCloser) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, in.url+path, nil)
	if subject != "" {
		request.Header.Set("Authorization", "Bearer "+token(subject))
	}
	response, err := in.client.Do(request)
	if err != nil {
		if ctx.Err() == nil && !in.doomed.Load() {
			in.t.Errorf("GET %s: %v", path, err)
		}
		return 0, http.NoBody
	}
	return response.StatusCode, response.Body
}

func (in *instance) get(path, subject string) int {
	status, body := in.open(in.t.Context(), path, subject)
	defer body.Close()
	_, _ = io.Copy(io.Discard, body)
	return status
}

func (in *instance) want(status, times int, path, subject string) {
	in.t.Helper()
	for i := range times {
		if got := in.get(path, subject); got != status {
			in.t.Fatalf("GET %s, %d of %d: got %d, want %d", path, i+1, times, got, status)
		}
	}
}

// parts is what a usage answer says of a quota with credits or overage.
type parts struct {
	Allowance, Overage, Excess int64

	CreditsLeft   int64 `json:"credits_left"`
	MaxOverage    int64 `json:"max_overage"`
	FromAllowance int64 `json:"from_allowance"`
	FromCredits   int64 `json:"from_credits"`
}

type limitUsage struct {
	Name            string
	Used, Remaining int64
	Parts           parts
}

type usage struct{ Limits []limitUsage }

func fetch[T usage | vitals](in *instance, path, subject string) (value T) {
	in.t.Helper()
	_, body := in.open(in.t.Context(), path, subject)
	defer body.Close()
	check(in.t, json.NewDecoder(body).Decode(&value))
	return value
}

func (in *instance) vitals() vitals { return fetch[vitals](in, "/vitals", "") }

// used returns the live use of a limit, or -1.
func (in *instance) used(subject, name string) int64 {
	for _, l := range fetch[usage](in, "/usage", subject).Limits {
		if l.Name == name {
			return l.Used
		}
	}
	return -1
}

// eventually allows far longer than the product promises, so that a busy
// machine fails nothing, and logs how long it took.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	start := time.Now()
	for !happened() {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("%s: it never happened", what)
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Logf("%s: after %v", what, time.Since(start).Round(10*time.Millisecond))
}
