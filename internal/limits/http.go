package limits

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"strings"
)

const (
	nameBody = "the HTTP body"
	// minPartBytes is the size of an empty part with a boundary of one character.
	minPartBytes = len("--b\n\n")
)

var errLargeBody = TooLarge(nameBody)

// checkBody returns a body that is known to be within the limits. length is -1 if the sender did not declare one, and only
// then, or if there could be too many parts, is anything read here.
func checkBody(body io.ReadCloser, length int64, header http.Header) (io.ReadCloser, error) {
	if length > MessageBytes {
		return nil, errLargeBody
	}
	if 0 <= length && (length <= int64(Parts*minPartBytes) || boundaryOf(header) == "") {
		return body, nil
	}
	content, err := ReadAll(body, MessageBytes, errLargeBody)
	if boundary := boundaryOf(header); err == nil && boundary != "" {
		err = CheckParts(nameBody, bytes.Count(content, []byte("--"+boundary))-1)
	}
	return readBody{bytes.NewReader(content), body}, err
}

// boundaryOf returns "" unless the body is multipart.
func boundaryOf(header http.Header) string {
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type")) // Whoever reads the body reports a bad type.
	if !strings.HasPrefix(kind, "multipart/") {
		return ""
	}
	return parameters["boundary"]
}

type readBody struct {
	io.Reader
	io.Closer
}

// Handler answers a request that is past a limit with status 413, and closes a WebSocket at such a message. It tells
// refused of each.
func Handler(next http.Handler, refused func(*http.Request, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := checkBody(r.Body, r.ContentLength, r.Header)
		if err != nil {
			status := http.StatusBadRequest
			if IsRefusal(err) {
				status = http.StatusRequestEntityTooLarge
			}
			refused(r, err)
			http.Error(w, err.Error(), status)
			return
		}
		if r.Header.Get("Upgrade") != "" {
			w = upgradable{w, func(err error) { refused(r, err) }}
		}
		checked := *r // The server goes on using its own.
		checked.Body = body
		next.ServeHTTP(w, &checked)
	})
}

// Transport makes the body of a response that is past a limit fail when it is read. An error from the request itself
// would have that sent again.
type Transport struct {
	// Next is nil for http.DefaultTransport.
	Next http.RoundTripper
	// Refused, if set, is told of each such response.
	Refused func(error)
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := t.Next
	if next == nil {
		next = http.DefaultTransport
	}
	response, err := next.RoundTrip(request)
	if err != nil || request.Method == http.MethodHead {
		return response, err
	}
	body, err := checkBody(response.Body, response.ContentLength, response.Header)
	if err != nil {
		body = readBody{failingReader{err}, response.Body}
	}
	if IsRefusal(err) && t.Refused != nil {
		t.Refused(err)
	}
	response.Body = body
	return response, nil
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
