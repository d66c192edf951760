"""Decode and Encode in the engine."""

import json

import pytest

from tests.rabbit import peers
from tests.rabbit.peers import FORMS, SAMPLE, SAMPLE_AS_V2
from tests.support import wait_until

FORM_ARGS = {"json": {}, "single": {"encoder_type": "binary"}}
FORM_ARGS |= {codec: {"encoder_type": "binary", "codec": codec} for codec in FORMS[2:]}
CATCH = {"catch": []}
SHOW = {"mapping": 'root = {"content": content().string(), "error": error(), "version": @version}'}


def function(name, **args):
    return {"python": {"function": f"rp_connect.rabbit:{name}", "args": args}}


def filter_config(*processors):
    return {
        "input": {"stdin": {}},
        "pipeline": {"threads": 1, "processors": list(processors)},
        "output": {"stdout": {}},
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_round_trip_to_a_newer_version(form, run_config, registry_url, subject):
    encode = function("Encode", registry=registry_url, subject=subject, version=1, **FORM_ARGS[form])
    result = run_config(filter_config(encode, function("Decode", registry=registry_url, version=2)), json.dumps(SAMPLE))
    assert json.loads(result.stdout) == SAMPLE_AS_V2


@pytest.mark.parametrize(("schema", "line"), [("string", "not JSON"), (["null", "int"], "null")])
def test_a_schema_that_is_no_record(schema, line, run_config, registry_url):
    args = {"registry": registry_url, "subject": peers.register(registry_url, schema)}
    assert run_config(filter_config(function("Encode", **args), function("Decode", **args)), line).stdout == f"{line}\n"


def test_a_bad_message_is_flagged_alone(run_config, registry_url, subject):
    args = {"registry": registry_url, "subject": subject, "version": 1}
    lines = [json.dumps(SAMPLE | {"id": "seven"}), "not JSON", json.dumps(SAMPLE)]
    result = run_config(filter_config(function("Encode", **args), SHOW, CATCH), "\n".join(lines))
    misfit, garbage, good = map(json.loads, result.stdout.splitlines())
    assert misfit["content"] == lines[0]
    assert misfit["error"].startswith("InvalidRecordError") and "id: expected int, got 'seven'" in misfit["error"]
    assert garbage["error"].startswith("InvalidRecordError")
    assert (good["error"], good["version"]) == (None, "1")

    label = {"mapping": 'meta subject = "other"'}
    result = run_config(filter_config(label, function("Decode", **args), SHOW, CATCH), lines[2])
    assert json.loads(result.stdout)["error"].startswith(f"InvalidMessageError: expected the subject '{subject}'")


def test_a_registry_that_is_down_is_waited_for(start_config, gateway, subject):
    gateway.reply = 503, {}
    auth = {"username": "me", "password": "p@ss"}
    process = start_config(
        filter_config(function("Encode", registry=gateway.url, subject=subject, basic_auth=auth), SHOW)
    )
    process.send(json.dumps(SAMPLE_AS_V2) + "\n")
    wait_until(lambda: len(gateway.requests) >= 3)
    gateway.reply = None
    assert json.loads(wait_until(process.output))["version"] == "2"
    assert gateway.requests[0][1]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.full
def test_what_could_not_be_encoded_is_not_published(rabbitmq, queue, start_config, registry_url, subject):
    encode = function("Encode", registry=registry_url, subject=subject, version=1, encoder_type="binary")
    publish = {"amqp_0_9": {"urls": [rabbitmq.url], "exchange": "", "key": queue}}
    output = {"fallback": [publish, {"stdout": {}}]}
    process = start_config(filter_config(encode) | {"output": output, "on_error": {"action": "pass"}})
    process.send(f'{{"id": "seven"}}\n{json.dumps(SAMPLE)}\n')
    assert wait_until(process.output) == '{"id": "seven"}\n'
    ((properties, body),) = rabbitmq.take(queue, 1)
    assert (properties.headers, peers.read("single", body)) == (peers.headers(subject, "single"), [SAMPLE])
