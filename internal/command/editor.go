package command

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/rp-connect-python/rp-connect-python/internal/httpguard"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
)

// guardEditor returns the arguments for the engine. Its `blobl server` reads files for whoever asks, and takes no middleware.
// So that is moved to an address which a web page cannot guess, and a guarded proxy takes the one that the user gave.
func guardEditor(args []string) ([]string, error) {
	at := slices.Index(args, "server")
	if at < 0 || !slices.Contains(args[:at], "blobl") {
		return args, nil
	}
	var host, port, mapping, input string
	var staysClosed, writes bool
	flags := flag.NewFlagSet("server", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&host, "host", "localhost", "")
	flags.StringVar(&port, "port", "4195", "")
	flags.StringVar(&mapping, "mapping-file", "", "")
	flags.StringVar(&input, "input-file", "", "")
	flags.BoolVar(&staysClosed, "no-open", false, "")
	flags.BoolVar(&writes, "write", false, "")
	for _, name := range []string{"port", "mapping-file", "input-file", "no-open", "write"} {
		flags.Var(flags.Lookup(name).Value, name[:1], "")
	}
	if err := flags.Parse(args[at+1:]); errors.Is(err, flag.ErrHelp) {
		return args, nil
	} else if err != nil {
		return nil, err
	}

	address := host + ":" + port
	front, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	hidden, err := unusedLoopbackAddress()
	if err != nil {
		return nil, err
	}
	log.SetOutput(secrets.Writer{To: os.Stderr, Hide: func(line []byte) []byte {
		return bytes.ReplaceAll(line, []byte(hidden.String()), []byte(address))
	}})
	go func() {
		awaitListener(hidden.String())
		if !staysClosed {
			openBrowser("http://localhost:" + port)
		}
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: hidden.String()})
		log.Print(http.Serve(front, httpguard.NewCallers(address, nil).Private(proxy)))
	}()
	return slices.Concat(args[:at+1], []string{
		"--no-open", "--host=" + hidden.IP.String(), fmt.Sprint("--port=", hidden.Port),
		"--mapping-file=" + mapping, "--input-file=" + input, fmt.Sprint("--write=", writes),
	}), nil
}

func unusedLoopbackAddress() (*net.TCPAddr, error) {
	ip := net.IPv4(127, 0, 0, 1)
	if runtime.GOOS == "linux" { // Only there is the whole of 127.0.0.0/8 on loopback.
		ip = net.IPv4(127, 1+rand.N[byte](254), rand.N[byte](255), rand.N[byte](255))
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}

func awaitListener(address string) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return
		}
	}
}

func openBrowser(page string) {
	program := "xdg-open"
	if runtime.GOOS == "darwin" {
		program = "open"
	}
	_ = exec.Command(program, page).Start() // The log gives the address too.
}
