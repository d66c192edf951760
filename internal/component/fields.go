// Package component is what the `python` input, processor and output share: their fields, their lint, and their workers.
package component

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Kind is "input", "processor" or "output".
type Kind string

// The kinds of component.
const (
	Input     Kind = "input"
	Processor Kind = "processor"
	Output    Kind = "output"
)

// Spec returns the fields of a kind of component, with their lint.
func Spec(kind Kind) *service.ConfigSpec {
	spec := service.NewConfigSpec().Stable().Categories("Python").Fields(codeFields(kind)...)
	if kind == Input {
		spec.Fields(inputFields()...)
	} else {
		spec.Fields(poolFields(kind)...)
	}
	if kind == Output {
		spec.Fields(connectionFields()...)
	} else {
		spec.Field(service.NewStringField("serializer").
			Description("How a result becomes a message. `bloblang` writes bytes and strings as they are, and all else as JSON. " +
				"`pickle` writes a pickle, for `unpickle()`. `none` hands the object itself to later Python components, " +
				"and needs `mode: global`.").
			Example("pickle").Default("bloblang"))
	}
	return spec.LintRule(fmt.Sprintf("root = %s(%q, this)", lintFunction, kind))
}

// Scalar is an integer or a boolean field, whose type parseSettings checks. The engine's lint would cut 1.5 to 1, and
// would skip our whole rule if a typed field held a word.
func Scalar(name string) *service.ConfigField { return service.NewAnyField(name) }

func codeFields(kind Kind) []*service.ConfigField {
	script := map[Kind][2]string{
		Input:     {"Python that runs once, and defines the source that `name` names.", "def read():\n    yield {\"id\": 1}"},
		Processor: {"Python that runs for each message. It reads `this`, and sets `root`.", `root.total = this["price"] * this["count"]`},
		Output:    {"Python that runs for each message. The message is acknowledged when it ends, and rejected if it raises.", `print(this["id"])`},
	}[kind]
	return []*service.ConfigField{
		service.NewStringField("script").
			Description(script[0] + " Give this or `function`.").
			Example(script[1]).Optional(),
		service.NewStringField("function").
			Description("A function or a class, as `package.module:name` or `path/file.py:name`. A path is looked for from "+
				"the config's folder, and then from the working directory. Give this or `script`.").
			Examples("orders.enrich:add_customer", "steps.py:Deduplicate").Optional(),
		service.NewStringField("close").
			Description("Python that runs once in each worker, at shutdown. If it fails, `run` exits non-zero.").
			Example("db.close()").Optional(),
		service.NewAnyMapField("args").
			Description("Settings as data: `args` in a script, or the keyword arguments of a `function`.").
			Example(map[string]any{"threshold": 10}).Default(map[string]any{}),
		service.NewStringField("exe").
			Description("The Python to use. The default is the one that rp_connect is installed in, or else `python3`.").
			Example(".venv/bin/python").Optional(),
		service.NewStringField("mode").
			Description("What a worker is, in any letter case: a thread of the main interpreter (`global`), a sub-interpreter " +
				"with its own GIL (`isolated`) or on the shared one (`isolated_legacy`), or a child process (`process`).").
			Example("process").Default("global"),
	}
}

func poolFields(kind Kind) []*service.ConfigField {
	workers := "How many copies of the code run side by side, each with its own `init`. The default is 1"
	if kind == Processor {
		workers += " in `global` mode, and otherwise the number of CPUs"
	}
	return []*service.ConfigField{
		service.NewStringField("init").
			Description("Python that runs once in each worker, before any message. Variables that it sets are kept between messages.").
			Example("import re\nword = re.compile(\"[a-z]+\")").Optional(),
		Scalar("workers").
			Description(workers + ".").
			Example(4).Optional(),
		service.NewStringField("timeout").
			Description("The time allowed for one message, or for one call under `batch`. It cannot cut short a native call, " +
				"`time.sleep` included, except in `process` mode.").
			Example("5s").Optional(),
		Scalar("batch").
			Description("Run the code once for a whole batch, with `this` as the list of values.").
			Example(true).Default(false),
		Scalar("concurrency").
			Description("How many messages each worker has in flight, when the code uses `await`.").
			Example(8).Default(defaultConcurrency),
	}
}

func connectionFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("connect").
			Description("Python that opens a connection. It runs in each worker after `init`, and again after each connection " +
				"error, and then the message is tried again. Variables that it sets are kept between messages. " +
				"A class's `connect()` method does the same.").
			Example("import psycopg\ndb = psycopg.connect(args[\"url\"], autocommit=True)").Optional(),
		service.NewStringListField("reconnect_on").
			Description("The exceptions that are connection errors, by the name of their class or of one of its bases. A name may " +
				"start with its package. One that does not never matches an error from SQLite, or one whose SQLSTATE blames the row. " +
				"`ConnectionError` also stands for network timeouts, and for the HTTP statuses of an outage.").
			Example([]any{"ConnectionError", "httpx.TransportError"}).
			Default([]any{"ConnectionError", "OperationalError", "InterfaceError"}),
	}
}

func inputFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("name").
			Description("The object in `script` that gives the data: an iterable or a generator function, sync or async; " +
				"a function, which is called until it returns `None`; or any other object, as one message.").
			Example("rows").Default(defaultSourceName),
		Scalar("batch_size").
			Description("The most messages in a batch.").
			Example(500).Default(1),
		service.NewStringField("batch_timeout").
			Description("How long a part-filled batch waits for more messages, even while the source is blocked.").
			Example("1s").Default("10ms"),
		Scalar("pickle").
			Description("Short for `serializer: pickle`.").
			Example(true).Default(false).Advanced(),
		Scalar(service.AutoRetryNacksToggleFieldName).
			Description("Whether a message that the output rejects is sent again, for as long as that takes. " +
				"If not, it is dropped, and a source that has `nack` is told.").
			Example(false).Default(true),
	}
}
