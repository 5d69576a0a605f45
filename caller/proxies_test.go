package caller

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
)

func from(peer string, forwarded ...string) *http.Request {
	return &http.Request{RemoteAddr: peer, Header: http.Header{forwardedFor: forwarded}}
}

func trusting(entries ...string) *Proxies {
	return must(NewProxies(entries, slog.New(slog.DiscardHandler)))
}

func TestAddress(t *testing.T) {
	const proxy = "10.0.0.1:80"
	p := trusting("10.0.0.9/8", " 192.0.2.1 ", "fd00::/8", "fe80::1", "::ffff:172.16.0.0/108", "unix")
	tests := []struct {
		name string
		r    *http.Request
		want string
	}{
		{"IPv4", from("203.0.113.5:1111"), "203.0.113.5"},
		{"no port", from("203.0.113.5"), "203.0.113.5"},
		{"IPv6", from("[2001:DB8:0:1:a:b:c:d]:80"), "2001:db8:0:1::/64"},
		{"mapped", from("[::ffff:203.0.113.5]:80"), "203.0.113.5"},
		{"zone", from("[fe80::2%eth0]:80"), "fe80::/64"},
		{"unix", from("@"), "unix"},
		{"other transport", from("pipe", "203.0.113.5"), "unknown"},
		{"untrusted peer", from("192.0.2.2:1", "203.0.113.5"), "192.0.2.2"},
		{"proxy's own request", from(proxy), "10.0.0.1"},
		{"rightmost untrusted", from(proxy, "198.51.100.1, 203.0.113.5,192.0.2.1 ,\t172.16.3.4"), "203.0.113.5"},
		{"several lines", from(proxy, "198.51.100.1", "203.0.113.5, 10.0.0.3", "", "10.0.0.2"), "203.0.113.5"},
		{"hop with port", from(proxy, "203.0.113.5:2222"), "203.0.113.5"},
		{"hop in brackets", from(proxy, "[2001:db8::1]:80, [fd00::1]"), "2001:db8::/64"},
		{"bare IPv6 hop", from(proxy, "2001:db8::2"), "2001:db8::/64"},
		{"mapped hop", from(proxy, "::ffff:cb00:7105"), "203.0.113.5"},
		{"mapped proxy", from("[::ffff:10.0.0.1]:1", "203.0.113.5"), "203.0.113.5"},
		{"proxy with zone", from("[fe80::1%eth0]:1", "203.0.113.5"), "203.0.113.5"},
		{"unix proxy", from("@", "203.0.113.5"), "203.0.113.5"},
		{"empty hops", from(proxy, ",203.0.113.5,, ,"), "203.0.113.5"},
		{"all trusted", from(proxy, "10.0.0.3, 10.0.0.2"), "10.0.0.3"},
		{"junk on the left", from(proxy, "junk, 203.0.113.5"), "203.0.113.5"},
		{"junk is not stepped over", from(proxy, "198.51.100.1, unknown, 10.0.0.2"), "10.0.0.2"},
		{"octal", from(proxy, "203.0.113.05"), "10.0.0.1"},
		{"octet too large", from(proxy, "203.0.113.256"), "10.0.0.1"},
		{"five octets", from(proxy, "203.0.113.5.6"), "10.0.0.1"},
		{"bad port", from(proxy, "203.0.113.5:x"), "10.0.0.1"},
		{"open bracket", from(proxy, "[2001:db8::1"), "10.0.0.1"},
		{"padding hides nothing", from(proxy, strings.Repeat("1.1.1.1,", 100_000)+"203.0.113.5"), "203.0.113.5"},
		{"64 hops", from(proxy, "203.0.113.5"+strings.Repeat(",10.0.0.2", 63)), "203.0.113.5"},
		{"65 hops", from(proxy, "203.0.113.5"+strings.Repeat(",10.0.0.2", 64)), "10.0.0.2"},
	}
	for _, tt := range tests {
		if got := p.Address(tt.r); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener := must(net.Listen("unix", path))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, trusting().Address(r)+" "+trusting("unix").Address(r))
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.DialUnix("unix", &net.UnixAddr{Name: path + "c"}, &net.UnixAddr{Name: path})
	}}}
	req := must(http.NewRequest(http.MethodGet, "http://localhost/", nil))
	req.Header.Set(forwardedFor, "203.0.113.5")
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, want := string(must(io.ReadAll(resp.Body))), "unix 203.0.113.5"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadProxiesAreAllReported(t *testing.T) {
	bad := []string{"", "10.0.0.0/33", "proxy.internal", "10.0.0.1:80", "10.0.0.1,10.0.0.2", "::ffff:10.0.0.0/8"}
	_, err := NewProxies(append(bad, "10.0.0.1"), nil)
	if err == nil || strings.Count(err.Error(), "\n") != len(bad)-1 {
		t.Fatalf("got %v, want %d faults", err, len(bad))
	}
	for _, entry := range bad {
		if !strings.Contains(err.Error(), `has "`+entry+`"`) {
			t.Errorf("%q is not reported", entry)
		}
	}
}

func TestWarnings(t *testing.T) {
	tests := []struct {
		name, trusted string
		r             *http.Request
		want          int
	}{
		{"private peer", "192.0.2.1", from("10.0.0.1:1", "203.0.113.5"), 1},
		{"loopback peer", "192.0.2.1", from("[::1]:1", "203.0.113.5"), 1},
		{"unix peer", "192.0.2.1", from("@", "203.0.113.5"), 1},
		{"public peer", "192.0.2.1", from("198.51.100.1:1", "203.0.113.5"), 0},
		{"no header", "192.0.2.1", from("10.0.0.1:1"), 0},
		{"trusted peer", "10.0.0.1", from("10.0.0.1:1", "203.0.113.5"), 0},
		{"everybody trusted", "0.0.0.0/0", from("10.0.0.1:1"), 1},
	}
	for _, tt := range tests {
		var log journal
		p := must(NewProxies([]string{tt.trusted}, log.logger()))
		p.Address(tt.r)
		p.Address(tt.r)
		if got := strings.Count(log.String(), "level=WARN"); got != tt.want {
			t.Errorf("%s: %d warnings, want %d", tt.name, got, tt.want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("10.0.0.1:1", "[2001:db8::1%x]:80, 10.0.0.2")
	f.Add("@", "::ffff:1.2.3.4,,")
	f.Add("[::1", "1.2.3.4%z:")
	p := trusting("10.0.0.0/8", "unix")
	f.Fuzz(func(t *testing.T, peer, line string) {
		if h, ok := parseIPv4Hop(peer); ok {
			if want, _ := netip.ParseAddr(h.text); h.addr != want {
				t.Errorf("%q is read as %v, but netip says %v", peer, h.addr, want)
			}
		}
		key := p.Address(from(peer, line))
		addr, _ := netip.ParseAddr(key)
		prefix, _ := netip.ParsePrefix(key)
		isV4 := addr.Is4() && addr.String() == key
		isV6 := prefix.Addr().Is6() && prefix.Bits() == 64 && prefix.Masked().String() == key
		if !isV4 && !isV6 && key != "unix" && key != "unknown" {
			t.Errorf("key %q is not canonical", key)
		}
		if got := p.Address(from("10.0.0.1:1", line, line+",203.0.113.5")); got != "203.0.113.5" {
			t.Errorf("a client behind a proxy chose the key %q", got)
		}
		if got := p.Address(from("203.0.113.5:1", line)); got != "203.0.113.5" {
			t.Errorf("a direct client chose the key %q", got)
		}
	})
}
