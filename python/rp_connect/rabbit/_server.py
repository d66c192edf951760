"""Where a broker is."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from rp_connect.rabbit._registry import ca_bundle


@dataclass
class RabbitServerDetails:
    """A broker and its credentials. An empty `vhost` is `/`."""

    uses_ssl: bool
    host: str
    port: int
    username: str
    password: str = field(repr=False)
    vhost: str | None = ""


def connection_fields(server: RabbitServerDetails, verify_cert: bool = True) -> dict[str, Any]:
    """Return `urls` and `tls` for an `amqp_0_9` component."""
    for name in ("host", "username", "password"):
        if not isinstance(given := getattr(server, name), str):
            raise TypeError(f"RabbitServerDetails: expected {name} to be text, got a {type(given).__name__}")
    user, password, vhost = (quote(part, safe="") for part in (server.username, server.password, server.vhost or "/"))
    host = f"[{server.host}]" if ":" in server.host else server.host
    address = f"{user}:{password}@{host}:{server.port}/{vhost}"
    if not server.uses_ssl:
        return {"urls": [f"amqp://{address}"]}
    tls = {"enabled": True, "skip_cert_verify": not verify_cert, "root_cas_file": ca_bundle() or ""}
    return {"urls": [f"amqps://{address}"], "tls": tls}
