package secrets

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
)

func forget() {
	known.byValue, known.sorted, known.public = map[string]*secret{}, nil, map[string]bool{}
}

func TestEverySpellingIsHidden(t *testing.T) {
	forget()
	const value = "<pä ss>\\'\"/%😀\x01&word"
	AddVariable("X", value)
	asJSON, _ := json.Marshal(value)
	quoted := strconv.Quote(strconv.QuoteToASCII(value))
	for _, spelling := range []string{
		value, string(asJSON[1 : len(asJSON)-1]), quoted[3 : len(quoted)-3], url.QueryEscape(value), url.PathEscape(value),
		strings.ReplaceAll(value, "'", "''"), `<p\xc3\xa4 ss>\\\'"/%\xf0\x9f\x98\x80\x01&word`,
		`<p\u00e4 ss>\\'\"\/%\ud83d\ude00\u0001&word`,
	} {
		if got := Hide("(" + spelling + ")"); got != "(${X})" {
			t.Errorf("%s became %s", spelling, got)
		}
	}
}

func TestWhatIsHidden(t *testing.T) {
	long := strings.Repeat("0123456789", 30)
	huge := strings.Repeat("a-b+", 3000)
	for _, c := range []struct{ config, value, text, want string }{
		{"a: ${X}", "1", "line 1", "line 1"},
		{"a: ${X}", "orders", "topic orders", "topic orders"},
		{"a: ${X}", "hunter2", `hunter2 a\nhunter2 hunter22`, `${X} a\n${X} hunter22`},
		{"a: ${X}", "swordfish", "myswordfish", "my${X}"},
		{"a: '${X}'", long, "'" + long[:200] + "'", "'${X}'"},
		{"a: ${PIN}", "12", "12 123 a_12", "${PIN} 123 a_${PIN}"},
		{"a: ${AUTH_ENABLED}", "yes", "yes", "yes"},
		{"password: ${X}", "cat", "cat catch", "${X} catch"},
		{`script: connect(password="${X}")`, "horse", "horse horses", "${X} horses"},
		{`script: connect(password="${X}")`, "h0rse", "h0rses", "${X}s"},
		{"a: amqp://guest:${PASSWORD}@host", "guest", "no guest at amqp://guest:guest@host", "no guest at amqp://guest:#@host"},
		{"{user: postgres, password: '${X}'}", "postgres", "postgres is down", "postgres is down"},
		{"{user: app, password: '${X}'}", "postgres", "with postgres", "with ${X}"},
		{"{password_column: hash, n: '${TOKEN_LIMIT}'}", "4096", "hash 4096", "hash 4096"},
		{"a: '${CREDS}'", `{"id": 1, "k": "inner-value"}`, "id inner-value", "id ${CREDS}"},
		{"a: '${X}'", `{"name": "customer_id", "token": "abc"}`, "customer_id abc", "customer_id #"},
		{"token: '${X}'", huge, huge, strings.Repeat("${X}", 4)},
		{"a: ${X}", "db://me:p%40ss@host/db?token=abc", "p@ss abc host", "# # host"},
		{"a: amqp://me:a/b#c@host", "", `parse "amqp://me:a/b#c@host"`, `parse "amqp://me:#@host"`},
		{"a: http://host:80/a@b", "", "http://host:80/a@b", "http://host:80/a@b"},
		{"a: host=db password=Zx81", "", "db Zx81", "db #"},
		{"a: Driver={SQL Server};User Id=me;Pwd=Zx81;", "", "me Zx81", "me #"},
		{"script: db = connect(host=name, password=word)", "", "word)", "word)"},
		{"a: 1", "", "db://me:unknown@host", "db://me:#@host"},
		{"http_client: {tls: {client_certs: [{key: one, cert: two}]}}", "", "one two", "# two"},
		{"http_client: {headers: {Authorization: Bearer abc}}", "", "abc", "#"},
		{"{dedupe: {key: one}, args: {key: two, max_tokens: 3}}", "", "one two 3", "one two 3"},
	} {
		forget()
		if err := AddTemplate([]byte(c.config), func(string) string { return c.value }); err != nil {
			t.Fatal(err)
		}
		if got := strings.ReplaceAll(Hide(c.text), Marker, "#"); got != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.config, c.value, got, c.want)
		}
	}
}

func TestWhichValuesArriveWhole(t *testing.T) {
	for _, c := range []struct {
		config         string
		whole, changed []string
	}{
		{
			"password: ${X}",
			[]string{"abc", "a#b", "a b", "123456", "true", "a:b", `a"b\`, ""},
			[]string{"a #b", "0123456", "1e5", "1.50", "0x1F", "1_0", "null", "~", "a: b", "*a", "&a b", "!a b", "[a]", "{a}", `"a"`, " a", "a\n", "#a", "@a", "|"},
		},
		{"a: ${X}", []string{"0.20", ".5", "1E-3", "True", "1e-3", "2024-01-01", "[a, b]", `{"a": 1}`}, []string{"007", "a #b", "+15551234", "- a"}},
		{"a: [${X}, z]", []string{"a:1,b:2", `"a"`}, []string{"a]", "007"}},
		{"a: {b: ${X}}", []string{"a"}, []string{"a,b", "a}"}},
		{`a: "${X}"`, []string{"a #b", "007", "a\nb", "'", `\t`, `-----BEGIN KEY-----\nMII+a=\n-----END KEY-----\n`}, []string{`a"b`, `a\tb`, `a\`}},
		{"a: '${X}'", []string{`a"\t`}, []string{"a'b", "a''b", "a\nb"}},
		{"a: |\n  key = '${X}'", []string{"a\nb", "a #b"}, nil},
		{"a: |\n  ${X}", []string{`'"\`}, []string{"a\nb"}},
		{"a: db://me:${X}@host", []string{"007"}, []string{"a #b"}},
		{"a: ${X|base64decode}", []string{"YWJj"}, []string{"YSAjYg=="}},
		{"generate: {count: ${X}}", []string{"1_000"}, nil},
		{"generate: {auto_replay_nacks: ${AUTH}}", []string{"True"}, nil},
		{"a: [${PRIMARY_KEY}]", []string{"a,b"}, nil},
		{"a: ${PASS_RATE}", []string{"0.50"}, nil},
		{"a: ${X:007} # ${X}", []string{""}, []string{"007"}},
		{"a: 1 # ${X}\nb: ${{X}}", []string{"a #b"}, nil},
	} {
		for i, value := range append(c.whole, c.changed...) {
			err := CheckTemplate([]byte(c.config), func(string) string { return value })
			if (err == nil) != (i < len(c.whole)) {
				t.Errorf("%s with %q: %v", c.config, value, err)
			}
		}
	}
}
