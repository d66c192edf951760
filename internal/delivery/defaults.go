package delivery

import (
	"cmp"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/rp-connect-python/rp-connect-python/internal/enginefix"
	"github.com/rp-connect-python/rp-connect-python/internal/limits"
)

// These replace the defaults with which the engine's components lose messages, or write failed ones.

func setInputDefaults(c *enginefix.Component) {
	switch c.Name {
	case "subprocess": // At a line of 64 KiB it would drop the rest of the program's output.
		setDefault(c, "max_buffer", limits.MessageBytes)
	case "socket", "socket_server":
		if fields, _ := c.Fields().(map[string]any); replaceCodec(fields) {
			c.SetField("scanner", fields["scanner"])
			c.SetField("codec", nil)
		}
	case "http_client":
		fields, _ := c.Fields().(map[string]any)
		if stream, _ := fields["stream"].(map[string]any); replaceCodec(stream) {
			c.SetField("stream", stream)
		}
	}
}

// replaceCodec turns the deprecated field `codec` into our scanner of that name, which has limits and gives no fragments. It
// reports false if the field is not set, or if the build lacks that scanner.
func replaceCodec(fields map[string]any) bool {
	if _, hasScanner := service.GlobalEnvironment().GetScannerConfig("codec"); !hasScanner || fields["codec"] == nil {
		return false
	}
	options := map[string]any{"codec": fields["codec"], "max_buffer": cmp.Or(fields["max_buffer"], any(0))}
	fields["scanner"] = map[string]any{"codec": options}
	delete(fields, "codec")
	return true
}

func setProcessorDefaults(c *enginefix.Component) {
	switch c.Name {
	case "dedupe": // It would drop every message while its cache is down.
		setDefault(c, "drop_on_err", false)
	case "subprocess": // It would fail at a line of 64 KiB.
		setDefault(c, "max_buffer", limits.MessageBytes)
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
