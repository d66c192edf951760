"""Builds a random stream from a seed, with a model of what each of its outputs is owed.

Every message is a number. A processor's model gives the numbers that it makes of one. An output's model says whether
the files that the leaves wrote hold all that it owes for one.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from tests.streams.helpers import python

COUNT = 24
"""How many numbers each input gives."""
FIRSTS = (100, 200, 300)
"""The first number of each input that a stream can have."""

STUMBLE = """
import collections, json, random
tries = collections.Counter()
def flatten(value):
    return [n for item in value for n in flatten(item)] if isinstance(value, list) else [value]
def stumbles(value):
    found = False
    for n in flatten(value):
        tries[n] += 1
        found |= tries[n] <= random.Random(f"{args['seed']} {n}").choice([0] * args["odds"] + [1, 1, 2, 3])
    return found
def store(value):
    with open(args["file"], "a") as file:
        file.writelines(f"{n}\\n" for n in flatten(value))
"""
ARCHIVE = {"archive": {"format": "json_array"}}
UNARCHIVE = {"unarchive": {"format": "json_array"}}
GATHER = {"mapping": "root = if batch_index() == 0 { json().from_all() } else { deleted() }"}
KEEP_FIRST = {"select_parts": {"parts": [0]}}
ROWS = python("root = list(this)", batch=True)
BROKER_PATTERNS = ["fan_out", "fan_out_fail_fast", "fan_out_sequential", "fan_out_sequential_fail_fast"]


@dataclass
class Servers:
    """Where the inputs that need a server find their numbers."""

    kafka: str
    topic_prefix: str
    http: str
    sockets: dict


def without_empty_processors(fields):
    return {name: value for name, value in fields.items() if name != "processors" or value}


def unchanged(n):
    return [n]


def twins(n):
    return [2 * n + 1000, 2 * n + 1001]


def then(first, second):
    return lambda n: [last for made in first(n) for last in second(made)]


class RandomStream:
    def __init__(self, seed, folder, servers):
        self.seed, self.folder, self.servers = seed, Path(folder), servers
        self.random = random.Random(seed)
        self.firsts, self.names, self.stdin, self.twins_left = list(FIRSTS), 0, "", 2
        self.used = set()
        self.config = {"http": {"enabled": False}, "logger": {"level": "OFF"}}
        self.config["input"], self.numbers = self.input(2)
        self.add_buffer()
        processors, model = self.processors(3)
        self.config["pipeline"] = {"processors": processors, "threads": self.random.choice([-1, -1, 1, 4])}
        self.config["output"], self.holds = self.output(2)
        self.numbers = [made for n in self.numbers for made in model(n)]
        # The engine refuses YAML's anchors, which shared parts would become, and an empty list of processors.
        self.config = json.loads(json.dumps(self.config), object_hook=without_empty_processors)

    def missing(self):
        """The numbers for which some output lacks what it is owed."""
        written = {path.name: set(map(int, path.read_text().split())) for path in self.folder.glob("leaf*")}
        return [n for n in self.numbers if not self.holds(n, written)]

    def pick(self, kind, choices):
        name = self.random.choice(sorted(choices))
        self.used.add(f"{kind} {name}")
        return name

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def resource(self, section, component):
        if "resource" in component:  # The engine refuses a resource that only names another.
            return component
        label = self.name("resource")
        self.config.setdefault(section, []).append({"label": label, **component})
        return {"resource": label}

    def policy(self):
        """A batch policy, and the model of its processors. One with no period must not wait for ever."""
        policy = {"count": self.random.choice([2, 5, 7, 100])}
        if self.random.random() < 0.7:
            policy["period"] = "5ms"
        processors, model = self.processors(1)
        return policy | {"processors": processors}, model

    def add_buffer(self):
        match self.pick("buffer", ["none", "none", "none", "memory", "system_window"]):
            case "memory":
                policy, model = self.policy() if self.random.random() < 0.5 else ({"count": 1}, unchanged)
                limit = self.random.choice([8, 100, 10**6])
                self.config["buffer"] = {"memory": {"limit": limit, "batch_policy": {"enabled": True, **policy}}}
                self.numbers = [made for n in self.numbers for made in model(n)]
            case "system_window":
                self.config["buffer"] = {"system_window": {"size": "20ms", "slide": self.random.choice(["", "10ms"])}}

    def input(self, depth):
        """An input, and the numbers that it gives."""
        if depth == 0 or self.random.random() < 0.45:
            component, numbers = self.reading_input()
        else:
            component, numbers = self.wrapping_input(depth - 1)
        if "processors" not in component and self.random.random() < 0.25:
            component["processors"], model = self.processors(2)
            numbers = [made for n in numbers for made in model(n)]
        return component, numbers

    def wrapping_input(self, depth):
        def children():
            inputs = [self.input(depth)]
            while self.firsts and self.random.random() < 0.5:
                inputs.append(self.input(depth))
            return [component for component, _ in inputs], [n for _, numbers in inputs for n in numbers]

        match self.pick("input", ["batched", "broker", "sequence", "resource"]):
            case "batched":
                (child, numbers), (policy, model) = self.input(depth), self.policy()
                return {"batched": {"child": child, "policy": policy}}, [m for n in numbers for m in model(n)]
            case "broker":
                inputs, numbers = children()
                policy, model = self.policy() if self.random.random() < 0.6 else ({}, unchanged)
                return {"broker": {"inputs": inputs, "batching": policy}}, [m for n in numbers for m in model(n)]
            case "sequence":
                inputs, numbers = children()
                return {"sequence": {"inputs": inputs}}, numbers
            case _:
                child, numbers = self.input(depth)
                return self.resource("input_resources", child), numbers

    def reading_input(self):
        first = self.firsts.pop(0)
        numbers, size = list(range(first, first + COUNT)), self.random.choice([1, 3, 8, COUNT])
        text, path = "".join(f"{n}\n" for n in numbers), self.name("numbers")
        (self.folder / path).write_text(text)
        scanner = {"scanner": {"batched_lines": {"max_lines": size}}} if size > 1 else {}
        counting = {"mapping": f"root = counter() + {first - 1}", "interval": "", "count": COUNT, "batch_size": size}
        kafka = {"seed_brokers": [self.servers.kafka], "topics": [f"{self.servers.topic_prefix}{first}"]}
        ending = {
            "python": python(f"read = {numbers}", batch_size=size),
            "file": {"file": {"paths": [path], **scanner}},
            "csv": {
                "csv": {"paths": [path], "parse_header_row": False, "batch_count": size},
                "processors": [{"mapping": "root = this.0.number().int64()"}],
            },
            "generate": {"generate": counting},
            "redpanda": {"redpanda": {**kafka, "stop_at_end": True}},
            **({} if self.stdin else {"stdin": {"stdin": scanner}}),
        }
        endless = {
            "subprocess": {"subprocess": {"name": "cat", "args": [path], "restart_on_exit": True}},
            "socket": {"socket": {"network": "tcp", "address": self.servers.sockets[first]}},
            "http_client": {"http_client": {"url": f"{self.servers.http}/{first}", "stream": {"enabled": True}}},
            "dynamic": {"dynamic": {"prefix": f"/{path}", "inputs": {"only": python(f"read = {numbers}")}}},
        }
        name = self.pick("input", [*ending, *ending, *endless])
        if name == "stdin":
            self.stdin = text
        if name in ending:
            return ending[name], numbers
        self.used.add("input read_until")
        return {"read_until": {"check": f"this == {numbers[-1]}", "input": endless[name]}}, numbers

    def processors(self, most, depth=1):
        chain, model = [], unchanged
        for _ in range(self.random.randint(0, most)):
            added, step = self.processor(depth)
            chain, model = chain + added, then(model, step)
        return chain, model

    def processor(self, depth):
        """Processors that take numbers and give numbers, and their model."""
        size = self.random.choice([1, 2, 3, 7])
        gathering = {
            "request_map": "root = json().from_all()",
            "processors": [{"noop": {}}],
            "result_map": "root = this",
        }
        simple = {
            "split": [{"split": {"size": size}}],
            "group_by": [{"group_by": [{"check": "this % 3 == 0"}, {"check": "this % 3 == 1"}]}],
            "group_by_value": [{"group_by_value": {"value": f"${{! this % {size + 1} }}"}}],
            "archive": [ARCHIVE, UNARCHIVE],
            "unarchive": [ARCHIVE, UNARCHIVE, {"split": {"size": size}}],
            "mapping": [GATHER, UNARCHIVE],
            "mutation": [
                {"mutation": "meta all = json().from_all()"},
                KEEP_FIRST,
                {"mapping": "root = @all"},
                UNARCHIVE,
            ],
            "branch": [{"branch": gathering}, KEEP_FIRST, UNARCHIVE],
            "workflow": [{"workflow": {"meta_path": "", "branches": {"all": gathering}}}, KEEP_FIRST, UNARCHIVE],
            "insert_part": [{"insert_part": {"content": "${! json().from_all() }", "index": 0}}, KEEP_FIRST, UNARCHIVE],
            "python": [ROWS],
            "bloblang": [{"bloblang": "root = this"}],
        }
        containers = ["switch", "for_each", "parallel", "processors", "try", "while", "retry", "resource"]
        match name := self.pick(
            "processor", [*simple, "select_parts", "dedupe", "twins", *(containers if depth else [])]
        ):
            case "twins" if self.twins_left:
                self.twins_left -= 1
                return [python("yield 2 * this + 1000\nyield 2 * this + 1001")], twins
            case "twins" | "select_parts":
                return [{"mapping": "root = if this % 5 == 0 { deleted() }"}], lambda n: [n] if n % 5 else []
            case "dedupe":
                cache = self.resource("cache_resources", {"memory": {}})["resource"]
                return [{"dedupe": {"cache": cache, "key": "${! content() }"}}], unchanged
            case _ if name in simple:
                return simple[name], unchanged
        inner, model = self.processor(depth - 1)
        if name == "switch":
            return [{"switch": [{"check": "this % 2 == 0", "processors": inner}]}], lambda n: [n] if n % 2 else model(n)
        if name == "resource":
            return [self.resource("processor_resources", {"processors": inner})], model
        fields = {"parallel": {}, "retry": {}, "while": {"check": "false", "at_least_once": True}}
        return [{name: {**fields[name], "processors": inner} if name in fields else inner}], model

    def stumbling(self, script, file="", **fields):
        args = {"seed": f"{self.seed} {self.name('')}", "odds": self.random.choice([4, 12, 40]), "file": file}
        return python(script, init=STUMBLE, args=args, **fields)

    def output(self, depth):
        """An output, and its model."""
        if depth == 0 or self.random.random() < 0.2:
            component, holds = self.leaf()
        else:
            component, holds = self.router(depth - 1)
        if self.random.random() < 0.3:
            processors, model = self.processors(2)
            component["processors"], holds = processors + component.get("processors", []), after(model, holds)
        return component, holds

    def leaf(self):
        file, fields, model = self.name("leaf"), {}, unchanged
        if self.random.random() < 0.3:
            fields["batching"], model = self.policy()
            if self.random.random() < 0.3:
                fields["batching"]["processors"].append(ARCHIVE)
        fields["batch"] = self.random.random() < 0.4
        component = self.stumbling("assert not stumbles(this)\nstore(this)", file, **fields)
        return component, after(model, lambda n, written: n in written.get(file, ()))

    def router(self, depth):
        wrappers = ["reject_errored", "retry", "drop_on", "resource"]
        name = self.pick("output", [*wrappers, "broker", "broker", "broker", "switch", "switch", "fallback", "dynamic"])
        if name in wrappers:
            return self.wrapper(name, *self.output(depth))
        children = [self.output(depth) for _ in range(self.random.choice([2, 2, 3]))]
        outputs, models = [child for child, _ in children], [model for _, model in children]

        def each_holds(n, written):
            return all(holds(n, written) for holds in models)

        def one_holds(n, written):
            return any(holds(n, written) for holds in models)

        match name:
            case "fallback":
                return {"fallback": outputs}, one_holds
            case "dynamic":
                named = {self.name("out"): output for output in outputs}
                return {"dynamic": {"prefix": f"/{self.name('')}", "outputs": named}}, each_holds
            case "switch":
                continues = self.random.random() < 0.4
                cases = [{"check": f"this % {len(outputs)} == {i}", "output": each} for i, each in enumerate(outputs)]
                cases[0] |= {"check": "true", "continue": True} if continues else {}
                switch = {"cases": cases, "retry_until_success": self.random.random() < 0.3}
                return {
                    "switch": switch
                }, lambda n, written: models[n % len(models)](n, written) and (not continues or models[0](n, written))
        pattern = self.pick("pattern", [*BROKER_PATTERNS, "round_robin", "greedy"])
        policy, model = self.policy() if self.random.random() < 0.4 else ({}, unchanged)
        holds = each_holds if pattern in BROKER_PATTERNS else one_holds
        return {"broker": {"pattern": pattern, "outputs": outputs, "batching": policy}}, after(model, holds)

    def wrapper(self, name, child, holds):
        match name:
            case "reject_errored":
                return {"reject_errored": child, "processors": [self.stumbling("assert not stumbles(this)")]}, holds
            case "retry":
                backoff = {"initial_interval": "1ms", "max_interval": "1ms"}
                return {"retry": {"output": child, "max_retries": 1, "backoff": backoff}}, holds
            case "drop_on":
                return {"drop_on": {"output": child, "error_patterns": ["no such error"]}}, holds
            case _:
                return self.resource("output_resources", child), holds

    def __str__(self):
        return json.dumps(self.config, indent=1).replace(json.dumps(STUMBLE), '"STUMBLE"')


def after(model, holds):
    """The model of an output with processors before it."""
    return lambda n, written: all(holds(made, written) for made in model(n))
