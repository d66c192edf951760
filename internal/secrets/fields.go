package secrets

import (
	"encoding/json"
	"regexp"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

const secretWords = `passw(or)?d|passphrase|secret|(token|credentials?|authorization|(api|access|private)[_-]?key)$|` +
	`(^|[^a-z])(pass|pwd|pw|pin|creds?)[^a-z]*$`

var (
	secretKey      = regexp.MustCompile(`(?i)` + secretWords)
	secretVariable = regexp.MustCompile(`(?i)` + secretWords + `|(^|_)(pass|pwd|pw|pin|token)_|(key|auth|pass|pwd|cred)[^a-z]*$`)
	// settingName has one of those words, and yet names a setting.
	settingName = regexp.MustCompile(`(?i)^(use|enable|require|skip)_|(sort|primary|partition|routing|cache|group)_key$|` +
		`_(rate|limit|count|length|ttl|timeout|enabled|file|path|column|field)$`)
	userKey = regexp.MustCompile(`(?i)(user(_?name)?|login)$`)
)

// isSecretKey is for the keys that no spec marks, as in `args` and `headers`. There, `key` is mostly a record's key.
func isSecretKey(key string) bool { return secretKey.MatchString(key) && !settingName.MatchString(key) }

func isSecretVariable(name string) bool {
	return secretVariable.MatchString(name) && !settingName.MatchString(name)
}

// spec is the engine's description of a field.
type spec struct {
	Name, Type string
	IsSecret   bool `json:"is_secret"`
	Children   []spec
}

// field is what is known of the place where a value stands.
type field struct {
	specs    []spec // Several, since an input and an output may have the same name.
	isSecret bool
	user     string // The user's name, if a field beside this one gives it.
	inList   bool   // In a list like [a, b].
}

func (f field) takesNoText() bool {
	return slices.ContainsFunc(f.specs, func(s spec) bool { return s.Type == "int" || s.Type == "float" || s.Type == "bool" })
}

// child takes any key that names a component for one, so that a config can be read from any of its levels.
func (f field) child(key string) (child field) {
	child.isSecret = isSecretKey(key)
	for _, parent := range f.specs {
		for _, s := range parent.Children {
			if s.Name == key {
				child.specs, child.isSecret = append(child.specs, s), child.isSecret || s.IsSecret
			}
		}
	}
	if child.specs == nil {
		child.specs = componentSpecs(key)
	}
	return child
}

var specsByName sync.Map

func componentSpecs(name string) (specs []spec) {
	if found, ok := specsByName.Load(name); ok {
		return found.([]spec)
	}
	env := service.GlobalEnvironment()
	for _, find := range []func(string) (*service.ConfigView, bool){
		env.GetInputConfig, env.GetBufferConfig, env.GetProcessorConfig, env.GetOutputConfig, env.GetCacheConfig,
		env.GetRateLimitConfig, env.GetMetricsConfig, env.GetTracerConfig, env.GetScannerConfig,
	} {
		if view, found := find(name); found {
			var component struct{ Config spec }
			text, _ := view.FormatJSON() // A spec is plain data.
			_ = json.Unmarshal(text, &component)
			specs = append(specs, component.Config)
		}
	}
	if specs != nil {
		specsByName.Store(name, specs)
	}
	return specs
}

// eachValue visits the scalars of a config, other than its keys.
func eachValue(node *yaml.Node, at field, visit func(*yaml.Node, field)) {
	switch node.Kind {
	case yaml.ScalarNode:
		visit(node, at)
	case yaml.AliasNode:
		if node.Alias.Kind == yaml.ScalarNode { // Any other may contain itself.
			visit(node.Alias, at)
		}
	case yaml.MappingNode:
		var user string
		for pair := range slices.Chunk(node.Content, 2) {
			if userKey.MatchString(pair[0].Value) {
				user = pair[1].Value
			}
		}
		for pair := range slices.Chunk(node.Content, 2) {
			child := at.child(pair[0].Value)
			child.user = user
			eachValue(pair[1], child, visit)
		}
	default:
		at.inList = node.Style&yaml.FlowStyle != 0
		for _, item := range node.Content {
			eachValue(item, at, visit)
		}
	}
}
