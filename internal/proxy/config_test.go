package proxy

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const oneCluster = "clusters:\n  main:\n    seed_brokers: [127.0.0.1:9092]\n"

func load(t *testing.T, text string, flags map[string]any) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadConfig(path, nil, flags)
}

func TestDefaults(t *testing.T) {
	config, err := LoadConfig("", []string{"a:1,b:2"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := Settings{
		AckTimeout: 5 * time.Minute, LongPollTimeout: 3 * time.Second, IdleTimeout: 15 * time.Second,
		CommitPeriod: 500 * time.Millisecond, SessionTimeout: 10 * time.Second, MaxPending: 300, MaxWaiting: 256,
	}
	brokers := config.Clusters[config.DefaultCluster].Brokers
	if config.Settings != want || config.Listen != "127.0.0.1:19091" || !slices.Equal(brokers, []string{"a:1", "b:2"}) {
		t.Fatalf("got %+v", config)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Setenv("PENDING", "7")
	plain := oneCluster + "token: 007\nmax_pending: ${PENDING}\nack_timeout: 1s\nidle_timeout: ${UNSET:2s}\n"
	for _, text := range []string{
		plain,
		"\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"# A comment\n---\n" + plain + "---\n",
		strings.Replace(plain, "007", "&t 007", 1) + "listen: *t\n",
	} {
		config, err := load(t, text, map[string]any{"ack_timeout": "9s"})
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		s := config.Settings
		if config.Security.Token != "007" || s.MaxPending != 7 || s.AckTimeout != 9*time.Second || s.IdleTimeout != 2*time.Second {
			t.Errorf("%q: got %+v", text, config)
		}
	}
}

func TestBadConfigsNameTheirFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "no Kafka to serve",
		"clusters: &a {main: *a}":              "contains itself",
		"[1]":                                  "line 1",
		"clusters: {main: {}}":                 "seed_brokers is empty",
		oneCluster + "    sals: []":            "sals",
		oneCluster + "tokn: x":                 "tokn",
		oneCluster + "token: ${UNSET}":         "line 4: the environment variable UNSET is not set",
		oneCluster + "token: a\ntoken: b":      "already defined",
		oneCluster + "---\ntoken: x":           "one YAML document",
		oneCluster + "ack_timeout: 5":          `ack_timeout must be a positive duration, such as 30s, not "5"`,
		oneCluster + "max_pending: 0":          "max_pending must be at least 1",
		oneCluster + "max_pending: many":       "max_pending",
		oneCluster + "session_timeout: 1ms":    "session_timeout must be at least 1s",
		oneCluster + "start_offset: first":     "latest or earliest",
		oneCluster + "default_cluster: second": `one of [main], not "second"`,
	} {
		if _, err := load(t, text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestWhichAddressesArePermitted(t *testing.T) {
	for security, open := range map[Security]bool{
		{}:                                  false,
		{Token: "t"}:                        false,
		{CertFile: "c"}:                     false,
		{CertFile: "c", Token: "t"}:         true,
		{CertFile: "c", ClientCAFile: "ca"}: true,
		{Insecure: true}:                    true,
	} {
		for host, loopback := range map[string]bool{"127.0.0.1": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
			if err := security.permits(&net.TCPAddr{IP: net.ParseIP(host)}); (err == nil) != (open || loopback) {
				t.Errorf("%+v on %q: %v", security, host, err)
			}
		}
	}
}
