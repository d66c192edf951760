package component

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/rp-connect-python/rp-connect-python/internal/launch"
	"github.com/rp-connect-python/rp-connect-python/internal/plan"
	"github.com/rp-connect-python/rp-connect-python/internal/secrets"
	"github.com/rp-connect-python/rp-connect-python/internal/worker"
)

const (
	defaultSourceName  = "read"
	defaultConcurrency = 64
	maxWorkers         = 1024
)

var (
	functionReference = regexp.MustCompile(`^([\pL\pN_.]+|.+\.py):[\pL_][\pL\pN_.]*$`)
	className         = regexp.MustCompile(`^([\pL_][\pL\pN_]*\.)*[\pL_][\pL\pN_]*$`)
)

// Settings are a component's fields. The lint and the constructor both get them from parseSettings.
type Settings struct {
	Kind        Kind `json:"-"`
	Script      *string
	Function    string
	Init        string
	Connect     string
	ReconnectOn []string `json:"reconnect_on"`
	Close       string
	Exe         string
	Mode        worker.Mode
	Workers     *int
	Timeout     duration
	Batch       toggle
	Concurrency int
	Serializer  string
	Pickle      toggle
	Replays     toggle `json:"auto_replay_nacks"`
	Name        string
	BatchSize   int            `json:"batch_size"`
	BatchWait   duration       `json:"batch_timeout"`
	MaxInFlight *int           `json:"max_in_flight"`
	Place       plan.Place     `json:"-"`
	Args        map[string]any `json:"-"`
}

// duration is a field like "5s".
type duration string

// Value returns the duration, or 0 for none.
func (d duration) Value() time.Duration {
	parsed, _ := time.ParseDuration(string(d))
	return parsed
}

// toggle is a boolean, in any of YAML's spellings, as the engine's own fields are.
type toggle bool

// UnmarshalJSON reads the JSON as YAML, for yes, no, on and off.
func (t *toggle) UnmarshalJSON(text []byte) error { return yaml.Unmarshal(text, (*bool)(t)) }

// wanted says what a field must hold.
func wanted(name string) string {
	switch name {
	case "workers", "concurrency", "batch_size", "max_in_flight":
		return "a whole number"
	case "batch", "pickle", "auto_replay_nacks":
		return "true or false"
	case "reconnect_on":
		return "a list of class names"
	default:
		return "a string"
	}
}

// parseSettings reads the fields, and returns what is wrong with them.
func parseSettings(kind Kind, fields map[string]any) (*Settings, []string) {
	s := &Settings{
		Kind: kind, Mode: worker.Global, Concurrency: defaultConcurrency, Serializer: "bloblang",
		Name: defaultSourceName, BatchSize: 1, Replays: true,
	}
	var problems []string
	for name, value := range fields {
		if name == "args" || name == "batching" {
			continue
		}
		field, err := json.Marshal(map[string]any{name: value})
		if err != nil || json.Unmarshal(field, s) != nil {
			problems = append(problems, fmt.Sprintf("`%s` must be %s, and is %#v", name, wanted(name), value))
		}
	}
	s.Mode, s.Serializer = worker.Mode(strings.ToLower(string(s.Mode))), strings.ToLower(s.Serializer)
	if s.Pickle && s.Serializer == "bloblang" {
		s.Serializer = "pickle"
	}
	if len(problems) > 0 {
		return s, problems
	}
	return s, s.problems()
}

func (s *Settings) problems() (problems []string) {
	require := func(holds bool, format string, arguments ...any) {
		if !holds {
			problems = append(problems, fmt.Sprintf(format, arguments...))
		}
	}
	hasScript := s.Script != nil && (*s.Script != "" || s.Function == "")
	require(hasScript != (s.Function != ""), "give exactly one of `script` and `function`")
	require(s.Function == "" || functionReference.MatchString(s.Function),
		"`function` must be like package.module:name or path/file.py:name, and is %q", s.Function)
	require(s.Function == "" || s.Name == defaultSourceName, "`name` is for a `script`: `function` already names the source")
	require(slices.Contains(worker.Modes, s.Mode), "`mode` must be one of %v, and is %q", worker.Modes, s.Mode)
	serializers := []string{"bloblang", "pickle", "none"}
	require(slices.Contains(serializers, s.Serializer), "`serializer` must be one of %v, and is %q", serializers, s.Serializer)
	require(s.Serializer != "none" || s.Mode == worker.Global,
		"`serializer: none` needs `mode: global`, since objects cannot leave their interpreter: use `serializer: pickle`")
	require(!bool(s.Pickle) || s.Serializer != "none", "`pickle: true` conflicts with `serializer: none`")
	workers := s.workerCount()
	require(workers >= 1 && workers <= maxWorkers, "`workers` must be from 1 to %d, and is %d", maxWorkers, workers)
	require(s.Concurrency >= 1, "`concurrency` must be at least 1, and is %d", s.Concurrency)
	require(s.BatchSize >= 1, "`batch_size` must be at least 1, and is %d", s.BatchSize)
	if s.MaxInFlight != nil {
		require(*s.MaxInFlight >= 1, "`max_in_flight` must be at least 1, and is %d", *s.MaxInFlight)
	}
	for _, name := range s.ReconnectOn {
		require(className.MatchString(name), "`reconnect_on` must hold names like OperationalError or httpx.ConnectError, and has %q", name)
	}
	require(s.Timeout == "" || s.Timeout.Value() > 0, "`timeout` must be a duration like 5s, and is %q", s.Timeout)
	wait, err := time.ParseDuration(string(s.BatchWait))
	require(s.BatchWait == "" || (err == nil && wait >= 0), "`batch_timeout` must be a duration like 10ms, and is %q", s.BatchWait)
	return problems
}

func (s *Settings) workerCount() int {
	switch {
	case s.Workers != nil:
		return *s.Workers
	case s.Kind == Processor && s.Mode != worker.Global:
		return min(worker.Cores, maxWorkers)
	default:
		return 1
	}
}

// spec is what Python is told: see rp_connect._runtime.spec.
func (s *Settings) spec(args any) map[string]any {
	script := ""
	if s.Script != nil {
		script = *s.Script
	}
	reconnectOn := make([]any, len(s.ReconnectOn))
	for i, name := range s.ReconnectOn {
		reconnectOn[i] = name
	}
	return map[string]any{
		"kind": string(s.Kind), "script": script, "function": s.Function, "init": s.Init, "close": s.Close, "args": args,
		"connect": s.Connect, "reconnect_on": reconnectOn,
		"name": s.Name, "serializer": s.Serializer, "batch": bool(s.Batch), "batch_size": s.BatchSize,
		"concurrency": s.Concurrency, "timeout": s.Timeout.Value().Seconds(),
		"folders": launch.Folders(), "unset_variables": launch.UnsetVariables(),
		"secrets": secrets.Patterns(fmt.Sprintln(script, s.Init, s.Connect, s.Close, args)),
	}
}
