"""librdkafka's settings, as fields of the `redpanda` components."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import unquote, urlsplit


def _choice(options: Mapping[str, Any]) -> Callable[[Any], Any]:
    def choose(value: Any) -> Any:
        try:
            return options[str(value).lower()]
        except KeyError:
            raise ValueError(f"expected one of {', '.join(options)}, got {value!r}") from None

    return choose


def _milliseconds(value: Any) -> str:
    return f"{int(value)}ms"


def _size(value: Any) -> str:
    return f"{int(value)}B"


def as_list(names: str | Sequence[str]) -> list[str]:
    """Take a list, or text with commas."""
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)


_flag = _choice({"true": True, "1": True, "false": False, "0": False})
_acks = _choice({"all": "all", "-1": "all", "1": "leader", "0": "none"})
_compression = _choice({name: name for name in ("none", "gzip", "snappy", "lz4", "zstd")})
_protocol = _choice({name: name for name in ("plaintext", "ssl", "sasl_plaintext", "sasl_ssl")})
_mechanism = _choice({name.lower(): name for name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")})
_isolation = _choice({name: name for name in ("read_committed", "read_uncommitted")})
_partitioner = _choice({"consistent_random": "crc32", "murmur2_random": "murmur2_hash"})
_offset = _choice(
    dict.fromkeys(("earliest", "smallest", "beginning"), "earliest")
    | dict.fromkeys(("latest", "largest", "end"), "latest")
)

# Each setting: the side that it applies to (None for both), its field, and how its value converts.
_FIELDS: dict[str, tuple[str | None, str, Callable[[Any], Any]]] = {
    "bootstrap.servers": (None, "seed_brokers", as_list),
    "client.id": (None, "client_id", str),
    "group.id": ("input", "consumer_group", str),
    "auto.offset.reset": ("input", "start_offset", _offset),
    "enable.auto.commit": ("input", "commit_offsets", _flag),
    "auto.commit.interval.ms": ("input", "commit_period", _milliseconds),
    "session.timeout.ms": ("input", "session_timeout", _milliseconds),
    "fetch.wait.max.ms": ("input", "fetch_max_wait", _milliseconds),
    "fetch.max.bytes": ("input", "fetch_max_bytes", _size),
    "isolation.level": ("input", "transaction_isolation_level", _isolation),
    "acks": ("output", "acks", _acks),
    "enable.idempotence": ("output", "idempotent_write", _flag),
    "compression.type": ("output", "compression", _compression),
    "partitioner": ("output", "partitioner", _partitioner),
    "message.max.bytes": ("output", "max_message_bytes", _size),
    "request.timeout.ms": ("output", "timeout", _milliseconds),
    "allow.auto.create.topics": ("output", "allow_auto_topic_creation", _flag),
}

_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "request.required.acks": "acks",
    "compression.codec": "compression.type",
    "delivery.timeout.ms": "message.timeout.ms",
    "sasl.mechanisms": "sasl.mechanism",
}

# Settings that are read together, or by the classes.
_COMBINED: dict[str, Callable[[Any], Any]] = {
    "security.protocol": _protocol,
    "sasl.mechanism": _mechanism,
    "sasl.username": str,
    "sasl.password": str,
    "ssl.ca.location": str,
    "ssl.ca.pem": str,
    "ssl.certificate.location": str,
    "ssl.certificate.pem": str,
    "ssl.key.location": str,
    "ssl.key.pem": str,
    "ssl.key.password": str,
    "enable.ssl.certificate.verification": _flag,
    "message.timeout.ms": int,
    "schema.registry.url": str,
    "schema.registry.basic.auth.user.info": str,
    "schema.registry.ssl.ca.location": str,
    "schema.registry.ssl.certificate.location": str,
    "schema.registry.ssl.key.location": str,
}

# These tune librdkafka's own queues, sockets and polling, which do not exist here. `auto.commit.enable` is not
# `enable.auto.commit`: only librdkafka's legacy consumer, which has no groups, heeds it.
_IGNORED_PREFIXES = ("queue.buffering.", "queued.", "api.version.", "socket.", "log.")
_IGNORED = {
    "debug",
    "logger",
    "log_level",
    "schema.registry.basic.auth.credentials.source",
    "offset.store.method",
    "auto.commit.enable",
    "broker.version.fallback",
    "enable.partition.eof",
    "linger.ms",
    "batch.size",
    "batch.num.messages",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "fetch.min.bytes",
    "fetch.message.max.bytes",
    "max.partition.fetch.bytes",
}


def start_offset(offset: str) -> str:
    """Return `earliest` or `latest`, for either or a synonym."""
    return str(_convert("offset", _offset, offset))


def parse(conf: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that matter here, under their main names and with their values converted."""
    settings: dict[str, Any] = {}
    for given, value in conf.items():
        name = _ALIASES.get(given, given)
        if name == "default.topic.config":
            settings |= parse(value)
        elif name in _FIELDS:
            settings[name] = _convert(given, _FIELDS[name][2], value)
        elif name in _COMBINED:
            settings[name] = _convert(given, _COMBINED[name], value)
        elif name not in _IGNORED and not name.startswith(_IGNORED_PREFIXES):
            supported = ", ".join(sorted([*_FIELDS, *_COMBINED]))
            raise ValueError(f"kafka_conf: {given!r} is not supported. These are: {supported}")
    return settings


def translate(
    conf: Mapping[str, Any], side: Literal["input", "output"], brokers: str | Sequence[str]
) -> dict[str, Any]:
    """Return one side's fields. As in librdkafka, the other side's settings are ignored, so one dict serves both."""
    settings = parse(conf)
    fields = {
        field: settings[name]
        for name, (applies_to, field, _) in _FIELDS.items()
        if name in settings and applies_to in (None, side)
    }
    if fields.get("acks", "all") != "all":
        fields.setdefault("idempotent_write", False)
    protocol = settings.get("security.protocol", "plaintext")
    fields["seed_brokers"] = [_address(each, protocol) for each in fields.get("seed_brokers") or as_list(brokers)]
    if protocol.endswith("ssl"):
        fields["tls"] = {"enabled": True} | _tls(settings)
    if protocol.startswith("sasl"):
        fields["sasl"] = [_sasl(settings)]
    return fields


def registry_fields(url: str, conf: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields by which the registry's processors connect. A login may be in the URL or in `conf`."""
    prefix = "schema.registry."
    settings = {name.removeprefix(prefix): value for name, value in parse(conf).items() if name.startswith(prefix)}
    address = urlsplit(settings.get("url", url))
    fields: dict[str, Any] = {"url": address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()}
    username, _, password = settings.get("basic.auth.user.info", "").partition(":")
    if address.username and not username:
        username, password = unquote(address.username), unquote(address.password or "")
    if username:
        fields["basic_auth"] = {"enabled": True, "username": username, "password": password}
    return fields | {"tls": _tls(settings)}


def _address(broker: str, protocol: str) -> str:
    """Drop a prefix like `PLAINTEXT://`. Dropping one that asks for more security would connect without it."""
    scheme, _, address = broker.rpartition("://")
    if scheme.lower() not in ("", protocol):
        raise ValueError(f"broker {address} is given as {scheme}://, but kafka_conf's security.protocol is {protocol}")
    return address


def _convert(name: str, convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return convert(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from None


def _renamed(settings: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {field: settings[name] for name, field in names.items() if name in settings}


def _tls(settings: Mapping[str, Any]) -> dict[str, Any]:
    tls = {"skip_cert_verify": not settings.get("enable.ssl.certificate.verification", True)}
    authority = _renamed(settings, {"ssl.ca.location": "root_cas_file", "ssl.ca.pem": "root_cas"})
    certificate = _renamed(
        settings,
        {
            "ssl.certificate.location": "cert_file",
            "ssl.certificate.pem": "cert",
            "ssl.key.location": "key_file",
            "ssl.key.pem": "key",
            "ssl.key.password": "password",
        },
    )
    return tls | authority | {"client_certs": [certificate] if certificate else []}


def _sasl(settings: Mapping[str, Any]) -> dict[str, Any]:
    names = {"sasl.mechanism": "mechanism", "sasl.username": "username", "sasl.password": "password"}
    if missing := [name for name in names if name not in settings]:
        raise ValueError(f"kafka_conf: security.protocol asks for SASL, which needs {' and '.join(missing)}")
    return _renamed(settings, names)
