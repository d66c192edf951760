// Package httpguard stands before the handlers of the process's HTTP servers. It keeps out web pages, keeps secrets out of
// answers, and bounds the wait for a stream that will not stop.
package httpguard

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
)

// Callers is who may call a server.
type Callers struct {
	host           string
	allowedOrigins []string
	areLocal       func() bool
}

// NewCallers takes a server's address, and the origins of its `cors` if that is enabled.
func NewCallers(address string, allowedOrigins []string) Callers {
	return Callers{hostOf(address), allowedOrigins, sync.OnceValue(func() bool {
		resolved, err := net.ResolveTCPAddr("tcp", address)
		return err == nil && resolved.IP.IsLoopback()
	})}
}

var machineName = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	return name
})

// Local guards a server for the programs of this machine. A web page can reach loopback too, from its own origin or by
// having its host name resolve there. A server that is bound elsewhere is meant for others, and is left as it is.
func (c Callers) Local(next http.Handler) http.Handler {
	if !c.areLocal() {
		return next
	}
	return c.sameOrigin(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.answersTo(hostOf(r.Host)) {
			next.ServeHTTP(w, r)
		} else {
			refuse(w, "the Host %q is not this machine's", r.Host)
		}
	}))
}

// Private is Local for a server that no other site's page may use, wherever it is bound.
func (c Callers) Private(next http.Handler) http.Handler {
	if c.areLocal() {
		return c.Local(next)
	}
	return c.sameOrigin(next)
}

// sameOrigin refuses what a browser sends for another site's page. Following a link is allowed.
func (c Callers) sameOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		_, originHost, _ := strings.Cut(origin, "://")
		switch {
		case site == "same-origin", c.allows(func(allowed string) bool { return allowed == origin }):
		case origin != "" && !strings.EqualFold(originHost, r.Host):
			refuse(w, "the Origin %q is another site's", origin)
			return
		case strings.HasSuffix(site, "-site") && (r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"):
			refuse(w, "the request is from a %s page", site) // One for an image has no Origin.
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, format, value string) {
	http.Error(w, "Refused: "+fmt.Sprintf(format, value)+". To allow it, enable `cors` and list it in `allowed_origins`.", http.StatusForbidden)
}

func (c Callers) allows(matches func(origin string) bool) bool {
	return slices.Contains(c.allowedOrigins, "*") || slices.ContainsFunc(c.allowedOrigins, matches)
}

// localNames are this machine's names for itself, and for the containers on it. No public name server can give them.
var localNames = []string{"", "localhost", "host.docker.internal", "host.containers.internal"}

// answersTo is true for any IP address, since only a name can be made to resolve to this machine.
func (c Callers) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || slices.Contains(localNames, host) || strings.HasSuffix(host, ".localhost") ||
		host == c.host || host == hostOf(machineName()) || c.allows(func(origin string) bool {
		_, address, _ := strings.Cut(origin, "://")
		return host == hostOf(address)
	})
}

func hostOf(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}
