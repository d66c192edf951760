"""Schemas, and the envelope as other people's libraries write and read it."""

import io
import json
import uuid

import avro.datafile
import avro.io
import avro.schema
import requests

V1 = {
    "type": "record",
    "name": "Sample",
    "namespace": "lab",
    "fields": [
        {"name": "id", "type": "int"},
        {"name": "name", "type": "string"},
        {"name": "volume", "type": ["null", "double"]},
        {"name": "retired", "type": "boolean"},
    ],
}
V2 = V1 | {
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "label", "type": "string", "aliases": ["name"]},
        {"name": "volume", "type": ["null", "double"]},
        {"name": "site", "type": "string", "default": "Hinxton"},
    ]
}
SAMPLE = {"id": 7, "name": "Åsa 🧬", "volume": 1.5, "retired": False}
SAMPLE_AS_V2 = {"id": 7, "label": "Åsa 🧬", "volume": 1.5, "site": "Hinxton"}
FORMS = ["json", "single", "null", "deflate", "snappy"]


def register(registry_url, *schemas, subject=None, **extra):
    """Register each schema in turn, by default under a new subject, and return the subject."""
    subject = subject or f"subject-{uuid.uuid4().hex[:12]}"
    for schema in schemas:
        url = f"{registry_url}/subjects/{requests.utils.quote(subject, safe='')}/versions"
        requests.post(url, json={"schema": json.dumps(schema), **extra}, timeout=30).raise_for_status()
    return subject


def headers(subject, form="json", version="1"):
    return {"subject": subject, "version": version, "encoder_type": "json" if form == "json" else "binary"}


def write(form, records, schema=V1):
    """Encode with Apache's package. It has no JSON encoder, so that form is spelled out here, for V1."""
    if form == "json":
        tagged = [r | {"volume": None if r["volume"] is None else {"double": r["volume"]}} for r in records]
        return "\n".join(json.dumps(record, ensure_ascii=False) for record in tagged).encode()
    parsed, stream = avro.schema.parse(json.dumps(schema)), io.BytesIO()
    if form == "single":
        for record in records:
            avro.io.DatumWriter(parsed).write(record, avro.io.BinaryEncoder(stream))
        return b"\xc3\x01" + parsed.fingerprint() + stream.getvalue()
    writer = avro.datafile.DataFileWriter(stream, avro.io.DatumWriter(), parsed, codec=form)
    for record in records:
        writer.append(record)
    writer.flush()
    return stream.getvalue()


def read(form, body, schema=V1):
    if form == "json":
        records = map(json.loads, body.splitlines())
        return [record | {"volume": record["volume"] and record["volume"]["double"]} for record in records]
    if form == "single":
        parsed = avro.schema.parse(json.dumps(schema))
        assert body[:10] == b"\xc3\x01" + parsed.fingerprint()
        return [avro.io.DatumReader(parsed).read(avro.io.BinaryDecoder(io.BytesIO(body[10:])))]
    reader = avro.datafile.DataFileReader(io.BytesIO(body), avro.io.DatumReader())
    assert reader.codec == form
    return list(reader)


def numbered(count):
    """Return JSON bodies of V1, with the ids from 0."""
    return [write("json", [SAMPLE | {"id": n}]) for n in range(count)]
