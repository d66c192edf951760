package delivery

import (
	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
)

// These replace the defaults with which the engine's components lose messages, or write failed ones.

func setInputDefaults(c *enginefix.Component) {
	if c.Name == "subprocess" { // At a line of 64 KiB it would drop the rest of the program's output.
		setDefault(c, "max_buffer", 256<<20)
	}
}

func setProcessorDefaults(c *enginefix.Component) {
	switch c.Name {
	case "dedupe": // It would drop every message while its cache is down.
		setDefault(c, "drop_on_err", false)
	case "cached": // It would store a failed message without its flag, and give that to later ones as their result.
		skipCachingFailures(c)
	}
}

func setDefault(c *enginefix.Component, name string, value any) {
	if fields, _ := c.Fields().(map[string]any); fields[name] == nil {
		c.SetField(name, value)
	}
}

func skipCachingFailures(c *enginefix.Component) {
	const skipsFailures = "\nroot = if errored().from_all().contains(true) { true }"
	fields, _ := c.Fields().(map[string]any)
	own, isSet := fields["skip_on"].(string)
	if !isSet {
		own = "false"
	}
	for _, statements := range []string{own, "root = " + own} { // A mapping may be a bare expression.
		if _, err := bloblang.Parse(statements + skipsFailures); err == nil {
			c.SetField("skip_on", statements+skipsFailures)
			return
		}
	}
}
