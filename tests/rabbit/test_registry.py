import json
import socket
import uuid

import pytest
import requests

from rp_connect import Message
from rp_connect.rabbit import (
    AvroEncoderJson,
    Encode,
    InvalidMessageError,
    InvalidRecordError,
    SchemaRegistry,
    TransientRabbitError,
    _registry,
)
from tests.rabbit import peers


def test_fixed_versions_are_cached_for_good_and_the_latest_briefly(gateway, registry_url, monkeypatch):
    subject, registry = peers.register(registry_url, peers.V1), SchemaRegistry(gateway.url + "/")
    assert registry.get_schema(subject)["version"] == 1
    peers.register(registry_url, peers.V2, subject=subject)
    assert registry.get_schema(subject) == registry.get_schema(subject, 1) == registry.get_schema(subject, "1")
    assert len(gateway.requests) == 1

    later = _registry.time.monotonic() + 3600
    monkeypatch.setattr(_registry.time, "monotonic", lambda: later)
    assert registry.get_schema(subject)["version"] == 2
    assert registry.get_schema(subject, 1)["version"] == 1
    assert len(gateway.requests) == 2


def test_errors_are_never_cached(registry, registry_url):
    subject = peers.register(registry_url, peers.V1)
    with pytest.raises(InvalidMessageError, match=f"no version 2 of subject '{subject}'"):
        registry.get_schema(subject, 2)
    peers.register(registry_url, peers.V2, subject=subject)
    assert registry.get_schema(subject, 2)["version"] == 2


def test_the_subject_is_quoted(registry, registry_url):
    subject = peers.register(registry_url, peers.V1, subject="lab/å b?#%")
    assert registry.get_schema(subject)["subject"] == subject


@pytest.mark.parametrize(("name", "version"), [("nobody", 1), ("..", 1), ("", 1), (None, "../1"), (None, 2**40)])
def test_what_does_not_exist_is_no_outage(name, version, registry, subject):
    with pytest.raises(InvalidMessageError):
        registry.get_schema(subject if name is None else name, version)


@pytest.mark.parametrize("reply", [(500, {}), (401, {"error_code": 401}), (404, "no such page"), (200, "a login page")])
def test_any_other_answer_is_transient(reply, gateway, subject):
    gateway.reply, registry = reply, SchemaRegistry(gateway.url)
    with pytest.raises(TransientRabbitError):
        registry.get_schema(subject, 1)
    gateway.reply = None
    assert registry.get_schema(subject, 1)["version"] == 1


def test_a_silent_registry_times_out_without_showing_the_password():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        registry = SchemaRegistry(f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}", timeout=0.1)
        with pytest.raises(TransientRabbitError, match="timed out") as raised:
            registry.get_schema("any")
    assert "hunter2" not in str(raised.value)


def test_credentials_are_sent(gateway, subject):
    SchemaRegistry(gateway.url, api_key="key", basic_auth=("me", "p@ss")).get_schema(subject)
    SchemaRegistry(gateway.url.replace("//", "//me:p%40ss@")).get_schema(subject)
    sent = [(headers["X-API-KEY"], headers["Authorization"]) for _, headers in gateway.requests]
    assert sent == [("key", "Basic bWU6cEBzcw=="), (None, "Basic bWU6cEBzcw==")]


def holding(name, field, kind="long"):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind}]}


def test_references_resolve_in_the_subjects_context(encoder, registry_url):
    context, amount = f":.c{uuid.uuid4().hex}:", peers.register(registry_url, holding("Amount", "grams"))
    peers.register(registry_url, holding("Amount", "cents"), subject=context + amount)
    references = [{"name": "Amount", "subject": amount, "version": 1}]
    subject = peers.register(registry_url, holding("P", "a", "Amount"), subject=f"{context}p", references=references)
    assert encoder("json", subject).encode([{"a": {"cents": 500}}]).body == b'{"a": {"cents": 500}}'


def test_a_soft_deleted_reference_is_asked_for(gateway, registry_url):
    references = [{"name": "lab.Sample", "subject": peers.register(registry_url, peers.V1), "version": 1}]
    subject = peers.register(registry_url, holding("P", "a", "lab.Sample"), references=references)
    assert AvroEncoderJson(SchemaRegistry(gateway.url), subject).validate({"a": peers.SAMPLE})
    assert gateway.requests[-1][0].endswith("/versions/1?deleted=true")


def rule(mode="WRITEREAD", **more):
    return {"name": "hide-ssn", "kind": "TRANSFORM", "type": "ENCRYPT", "mode": mode, **more}


@pytest.mark.parametrize("kind", ["domainRules", "encodingRules"])
def test_a_rule_that_a_client_must_run_is_refused(kind, gateway):
    def with_rule(only):
        gateway.reply = 200, {"version": 1, "schema": '"long"', "ruleSet": {kind: [only]}}
        return AvroEncoderJson(SchemaRegistry(gateway.url), "any")

    complaint = "the rule 'hide-ssn' of type ENCRYPT"
    with pytest.raises(InvalidRecordError, match=complaint):
        with_rule(rule()).encode([1])
    with pytest.raises(InvalidRecordError, match=complaint):
        Encode(gateway.url, "any")(Message(1))
    with pytest.raises(InvalidMessageError, match=complaint):
        with_rule(rule()).decode(b"1")
    assert with_rule(rule("WRITE")).decode(b"1") == [1]
    assert with_rule(rule(disabled=True)).encode([1]).body == b"1"


def test_a_migration_rule_is_refused_only_across_its_version(encoder, registry_url):
    subject = peers.register(registry_url, "int")
    body = {"schema": json.dumps("long"), "ruleSet": {"migrationRules": [rule("UPGRADE")]}}
    requests.post(f"{registry_url}/subjects/{subject}/versions", json=body, timeout=30).raise_for_status()
    ours = encoder("json", peers.register(registry_url, "double", subject=subject))
    assert ours.decode(b"1", 3, 2) == [1.0]
    with pytest.raises(InvalidMessageError, match=r"version 2 of subject .* has the rule 'hide-ssn'"):
        ours.decode(b"1", 3, 1)
