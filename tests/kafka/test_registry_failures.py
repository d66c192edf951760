import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from confluent_kafka.schema_registry import Schema

from tests.kafka.avro_clients import Registry, record
from tests.kafka.clients import (
    committed,
    kafka_input,
    kafka_output,
    lines,
    log,
    produce,
    size,
    stream,
    unique,
    values,
)
from tests.kafka_servers import make_certificate
from tests.support import wait_until

PASS = {"on_error": {"action": "pass"}}
COUNT = record("Count", n="long")
EXPLAIN = {"catch": [{"mapping": 'root = "error: " + error()'}]}


@pytest.fixture
def gate(registry_url):
    """A way in to the registry that answers with its `failure` while it has one: a status, or "hang up".

    Its `extra` is added to each schema that it passes on.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            failure = server.failure
            server.logins.add(self.headers["Authorization"])
            if failure == "hang up":
                return
            answer = None if failure else requests.get(registry_url + self.path, timeout=60)
            self.send_response(failure or answer.status_code)
            self.end_headers()
            self.wfile.write(b"no" if failure else json.dumps(answer.json() | server.extra).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failure, server.logins, server.extra = None, set(), {}
        server.registry = Registry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("failure", ["hang up", 503, 401, 404])
@pytest.mark.parametrize("side", ["decode", "encode"])
def test_an_outage_delays_messages_and_harms_none(broker, registry, gate, start_config, side, failure):
    source, sink = broker.create_topic(), broker.create_topic()
    sent = [registry.serializer(source, COUNT)({"n": n}) for n in range(50)]
    produce(broker, source, sent)
    gate.failure = failure
    decoding, encoding = (gate.registry, registry) if side == "decode" else (registry, gate.registry)
    steps = [decoding.decoder(), encoding.encoder(f"{source}-value")]
    process = start_config(stream(kafka_input(broker, source), *steps, output=kafka_output(broker, sink)))

    wait_until(lambda: log(process).count("Cannot use the schema registry") >= 2)
    assert size(broker, sink) == 0
    gate.failure = None

    assert process.wait(60) == 0
    assert values(broker, sink) == sent


def test_stopping_during_an_outage_writes_and_commits_nothing(dev_broker, registry, gate, start_config):
    source, sink, group = dev_broker.create_topic(), dev_broker.create_topic(), unique("group")
    produce(dev_broker, source, [registry.serializer(source, COUNT)({"n": 1})])
    gate.failure = 503
    reader = kafka_input(dev_broker, source, consumer_group=group, auto_replay_nacks=False)
    output = kafka_output(dev_broker, sink)
    process = start_config(stream(reader, gate.registry.decoder(), output=output, shutdown_timeout="1500ms"))
    wait_until(lambda: "Cannot use the schema registry" in log(process))
    process.stop()
    assert (size(dev_broker, sink), committed(dev_broker, group, source)) == (0, [None])


def test_a_refresh_finds_a_new_version_and_survives_an_outage(registry, gate, start_config):
    subject = unique("subject")
    first = registry.register(subject, COUNT)
    schema_id = {"mapping": 'root = "id=" + content().slice(1, 5).encode("hex")'}
    process = start_config(stream({"stdin": {}}, gate.registry.encoder(subject, refresh_period="1ns"), schema_id))

    def next_id():
        seen = process.output().count("\n")
        process.send('{"n": 1}\n')
        wait_until(lambda: process.output().count("\n") > seen)
        return int(process.output().split("id=")[-1], 16)

    assert next_id() == first
    second, gate.failure = registry.register(subject, record("Count", n=["long", "null"])), 503
    assert next_id() == first
    gate.failure = None
    assert next_id() == second


def test_the_password_reaches_the_registry_and_no_log(registry, gate, start_config, run_config):
    gate.failure = 401
    login = {"basic_auth": {"enabled": True, "username": "me", "password": "hunter2"}}
    in_url = {"url": gate.registry.url.replace("//", "//me:hunter2@")}
    for fields in (login, in_url):
        config = stream({"stdin": {}}, gate.registry.encoder("any", **fields), logger={"level": "TRACE"})
        process = start_config(config)
        process.send("{}\n")
        wait_until(lambda process=process: "401 Unauthorized" in log(process))
        echo = run_config(config, command="echo").stdout
        assert "schema_registry_encode" in echo
        assert "hunter2" not in log(process) + echo
    assert gate.logins == {"Basic " + base64.b64encode(b"me:hunter2").decode()}


@pytest.mark.parametrize("password", ["a/hunter2", "a#hunter2", "a hunter2", "1/hunter2"])
def test_a_password_that_breaks_the_url_is_not_shown_either(run_config, password):
    config = stream({"stdin": {}}, {"schema_registry_decode": {"url": f"http://127.0.0.1:{password}@127.0.0.1:1"}})
    run, echo = run_config(config), run_config(config, command="echo")
    assert "percent-encode" in run.stderr
    assert "schema_registry_decode" in echo.stdout
    assert "hunter2" not in run.stdout + run.stderr + echo.stdout


def test_a_registry_behind_tls_is_used_only_if_it_is_trusted(registry, gate, start_config, run_config, tmp_path):
    certificate, key, subject = tmp_path / "certificate.pem", tmp_path / "key.pem", unique("subject")
    make_certificate(certificate, key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    gate.socket = context.wrap_socket(gate.socket, server_side=True)
    registry.register(subject, COUNT)
    encoder = Registry(gate.registry.url.replace("http:", "https:")).encoder

    trusting = encoder(subject, tls={"root_cas_file": str(certificate)})
    assert lines(run_config(stream({"stdin": {}}, trusting, registry.decoder()), '{"n": 1}\n')) == ['{"n":1}']
    process = start_config(stream({"stdin": {}}, encoder(subject)))
    process.send("{}\n")
    wait_until(lambda: "unknown authority" in log(process))


def test_a_bad_record_is_flagged_alone_with_its_cause(dev_broker, registry, run_config):
    topic = dev_broker.create_topic()
    good = registry.serializer(topic, COUNT)({"n": 300})
    protobuf = registry.client.register_schema(unique("p"), Schema('syntax = "proto3"; message M {}', "PROTOBUF"))
    causes = {
        b'{"n": 1}': "expected a zero byte and a schema id",
        b"": "expected a zero byte and a schema id",
        good[:-1]: "field n: the data ends too soon",
        good + b"x": "left over",
        b"\0\x7f\0\0\0": f"with schema {0x7F000000}",
        b"\0" + protobuf.to_bytes(4) + b"\0": "PROTOBUF",
    }
    produce(dev_broker, topic, [each for bad in causes for each in (bad, good)])

    seen = lines(run_config(stream(kafka_input(dev_broker, topic), registry.decoder(), EXPLAIN)))

    assert seen[1::2] == ['{"n":300}'] * len(causes)
    for line, cause in zip(seen[::2], causes.values(), strict=True):
        assert line.startswith("error: ")
        assert cause in line


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('root.v = b"text"', 'field v: "dGV4dA==" is ambiguous'),
        ('root.v = {"bytes": b"text"}', None),
        ("root.v = 5", "field v: expected [string bytes], got 5"),
        ('root = "prose"', "expected JSON for Holder"),
    ],
)
def test_what_a_script_cannot_say_in_json_is_flagged(registry, run_config, script, cause):
    encoder = registry.encoder(unique("subject"), schema=json.dumps(record("Holder", v=["string", "bytes"])))
    steps = [{"python": {"script": script}}, encoder, {"try": [registry.decoder(avro={"raw_unions": False})]}, EXPLAIN]
    (line,) = lines(run_config(stream({"stdin": {}}, *steps), "{}\n"))
    assert (cause or '{"v":{"bytes":"dGV4dA=="}}') in line


def test_under_pass_an_unencoded_message_halts_only_its_partition_until_the_schema_allows_it(
    broker, registry, start_config
):
    source, sink, group = broker.create_topic(2), broker.create_topic(), unique("group")
    registry.register(f"{sink}-value", COUNT)
    produce(broker, source, [{"value": value, "partition": 0} for value in ('{"n": "one"}', '{"n": 1}')])
    reader = kafka_input(broker, source, consumer_group=group, stop_at_end=False, commit_period="100ms")
    process = start_config(stream(reader, registry.encoder(f"{sink}-value"), output=kafka_output(broker, sink)) | PASS)
    wait_until(lambda: f"Partition {source}:0 is halted at offset 0" in log(process))
    assert "field n: expected long" in log(process)

    produce(broker, source, [{"value": '{"n": 2}', "partition": 0}, {"value": '{"n": 3}', "partition": 1}])
    wait_until(lambda: committed(broker, group, source) == [None, 1])
    registry.register(f"{sink}-value", record("Count", n=["long", "string"]))
    wait_until(lambda: committed(broker, group, source) == [3, 1])

    assert [registry.deserialize(sink, value)["n"] for value in values(broker, sink)] == [3, "one", 1, 2]


def test_under_pass_and_without_replays_an_unencoded_message_is_logged_and_committed(broker, registry, run_config):
    source, sink, group = broker.create_topic(), broker.create_topic(), unique("group")
    registry.register(f"{sink}-value", COUNT)
    produce(broker, source, ['{"n": 1}', "{}", '{"n": 3}'])
    reader = kafka_input(broker, source, consumer_group=group, auto_replay_nacks=False)

    result = run_config(stream(reader, registry.encoder(f"{sink}-value"), output=kafka_output(broker, sink)) | PASS)

    assert "the first at offset 1" in result.stdout + result.stderr
    assert [registry.deserialize(sink, value)["n"] for value in values(broker, sink)] == [1, 3]
    assert committed(broker, group, source) == [3]


def test_a_record_that_was_not_decoded_is_not_encoded_either(registry, run_config):
    steps = [registry.decoder(), registry.encoder(unique("subject"), schema='"string"'), EXPLAIN]
    (line,) = lines(run_config(stream({"stdin": {}}, *steps), "not Avro\n"))
    assert "cannot encode" in line
    assert "already failed: cannot decode" in line


def test_a_missing_subject_is_named(registry, run_config):
    (line,) = lines(run_config(stream({"stdin": {}}, registry.encoder("nowhere-value"), EXPLAIN), "{}\n"))
    assert "nowhere-value" in line
    assert "not found" in line


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"url": "localhost:8081"}, "url must be like"),
        ({"schema": '{"type": "recrod"}'}, "not a valid Avro schema"),
        ({"schema": '"long"', "version": 1}, "only one of version and schema"),
        ({"version": 0}, "version must be at least 1"),
    ],
)
def test_a_wrong_config_stops_the_start(registry, run_config, fields, complaint):
    result = run_config(stream({"stdin": {}}, registry.encoder("subject", **fields)))
    assert result.returncode != 0
    assert complaint in result.stderr + result.stdout


def rule(mode="WRITEREAD", **more):
    return {"name": "hide-ssn", "kind": "TRANSFORM", "type": "ENCRYPT", "mode": mode, "tags": ["PII"], **more}


@pytest.mark.parametrize(
    ("rules", "refused"),
    [
        ({"domainRules": [rule()]}, ["decode", "encode"]),
        ({"encodingRules": [rule()], "enableAt": "CLIENT"}, ["decode", "encode"]),
        ({"domainRules": [rule("WRITE")]}, ["encode"]),
        ({"domainRules": [rule(disabled=True)], "migrationRules": [rule("UPGRADE")]}, []),
        ({"domainRules": [rule()], "enableAt": "GATEWAY"}, []),
    ],
)
def test_a_rule_that_a_client_must_run_is_refused(registry, gate, run_config, rules, refused):
    subject, gate.extra = unique("subject"), {"ruleSet": rules}
    registry.register(subject, COUNT)
    for side, encoding, decoding in [("encode", gate.registry, registry), ("decode", registry, gate.registry)]:
        steps = {"try": [encoding.encoder(subject), decoding.decoder()]}
        (line,) = lines(run_config(stream({"stdin": {}}, steps, EXPLAIN), '{"n": 1}\n'))
        assert 'the rule "hide-ssn" of type ENCRYPT' in line if side in refused else line == '{"n":1}'


def test_registering_a_schema_does_not_lift_a_subjects_rule(registry, run_config):
    subject = unique("subject")
    body = {"schema": json.dumps(COUNT), "ruleSet": {"domainRules": [rule()]}}
    requests.post(f"{registry.url}/subjects/{subject}/versions", json=body, timeout=60).raise_for_status()
    encoder = registry.encoder(subject, schema=json.dumps(record("Count", n=["long", "null"])))
    (line,) = lines(run_config(stream({"stdin": {}}, encoder, EXPLAIN), '{"n": 1}\n'))
    assert "hide-ssn" in line
    assert registry.client.get_versions(subject) == [1]
