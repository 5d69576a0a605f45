package redisstore_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// documentedRules returns the rules of the docs' ACL SETUSER lines: those for any server,
// and those that Cluster adds.
func documentedRules(t *testing.T) (always, onCluster []string) {
	page, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	lines := regexp.MustCompile(`(?m)^ACL SETUSER limiter (.+)$`).FindAllStringSubmatch(string(page), -1)
	if len(lines) != 2 {
		t.Fatalf("the page has %d ACL SETUSER lines, want 2", len(lines))
	}
	return strings.Fields(lines[0][1]), strings.Fields(lines[1][1])
}

func setUser(server *redisrig.Server, rules ...string) {
	server.Do(append([]string{"ACL", "SETUSER", "limiter"}, rules...)...)
}

func commandsOf(rules []string) []string {
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return rule[0] != '+' })
}

func limitedClient(t *testing.T, server *redisrig.Server) *redis.Client {
	return closeWithTest(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "limiter", Password: "PASSWORD"}))
}

func limitedClusterClient(t *testing.T, cluster *redisrig.Cluster) *redis.ClusterClient {
	return closeWithTest(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Username: "limiter", Password: "PASSWORD", ReadOnly: true}))
}

// wantNothingDenied fails if the server has refused anything but go-redis's optional greetings.
func wantNothingDenied(t *testing.T, server *redisrig.Server) {
	t.Helper()
	for _, denied := range regexp.MustCompile(`object (\S+)`).FindAllStringSubmatch(server.Do("ACL", "LOG", "128"), -1) {
		if !strings.HasPrefix(denied[1], "client|") {
			t.Errorf("%s was denied", denied[1])
		}
	}
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	rules, _ := documentedRules(t)
	server := redisrig.Start(t)
	setUser(server, rules...)
	client := limitedClient(t, server)
	in := start(t, client, longTimeout, redisstore.WithLease(briefLease))
	useEverything(t, in, server)
	conform(t, client, 2)
	server.Do("SET", alicePermits, "foreign data")
	in.wantUsed(alice, oneOnly, 0)
	server.Do("ZADD", alicePermits, "1", "lapsed")
	in.free(in.take(request(alice, 1, oneOnly)))
	// A limiter pings once it has been too slow to connect.
	slow := closeWithTest(t, redis.NewClient(&redis.Options{Addr: server.Addr, CredentialsProvider: func() (string, string) {
		time.Sleep(2 * timeout)
		return "limiter", "PASSWORD"
	}}))
	start(t, slow).wantUsed(alice, hourly, 0)
	eventually(t, maxWait, "a ping", func() bool { return statistic(server, "cmdstat_ping:calls=") > 0 })

	wantNothingDenied(t, server)
	for _, rule := range commandsOf(rules) {
		if statistic(server, "cmdstat_"+rule[1:]+":calls=") == 0 {
			t.Errorf("%s is listed, and was never used", rule)
		}
	}
	// This covers the script's branches that nothing above has reached.
	for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(redisstore.ScriptSource(), -1) {
		// The script does without PUBLISH if that is denied.
		if call[1] != "PUBLISH" && !slices.Contains(rules, "+"+strings.ToLower(call[1])) {
			t.Errorf("the script calls %s, which is not listed", call[1])
		}
	}
}

func TestAMissingPermissionNamesTheRules(t *testing.T) {
	t.Parallel()
	rules, _ := documentedRules(t)
	want := "~ratelimit:* " + strings.Join(commandsOf(rules), " ")
	server := redisrig.Start(t)
	for _, lack := range []string{"-time", "-setex", "-evalsha", "resetkeys"} {
		setUser(server, append(rules, lack)...)
		if err := start(t, limitedClient(t, server), longTimeout).Take(request(alice, 1, hourly)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s, got %v, want %q", lack, err, want)
		}
	}
	renamed := redisrig.Start(t, `rename-command TIME ""`)
	if err := start(t, renamed.Client(), longTimeout).Probe(); err == nil || !strings.Contains(err.Error(), "+time") {
		t.Errorf("with TIME disabled, got %v, want it named", err)
	}
}

func TestTheDocumentedACLOnCluster(t *testing.T) {
	t.Parallel()
	rules, clusterRules := documentedRules(t)
	cluster := redisrig.StartCluster(t)
	for _, master := range cluster.Masters {
		setUser(master, append(rules, "+readonly")...)
	}
	want := strings.Join(clusterRules, " ")
	if err := start(t, limitedClusterClient(t, cluster), longTimeout).Probe(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}

	for _, master := range cluster.Masters {
		setUser(master, clusterRules...)
		master.Do("ACL", "LOG", "RESET")
	}
	in := start(t, limitedClusterClient(t, cluster), longTimeout, redisstore.WithLease(briefLease))
	useEverything(t, in, cluster.Masters...)
	migrateSlot(t, in, cluster)
	for _, master := range cluster.Masters {
		wantNothingDenied(t, master)
	}
}
