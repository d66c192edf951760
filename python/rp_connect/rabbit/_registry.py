"""The schema registry's client."""

import base64
import json
import os
import ssl
import time
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from rp_connect.rabbit._errors import TransientRabbitError, UnknownSchemaError, describe

LATEST = "latest"
LATEST_SECONDS = 5.0
_MAX_VERSION = 2**31 - 1
# The registry's own codes for no such subject, no such version, and not a version. Any other 404 is a wrong address.
_UNKNOWN_CODES = (40401, 40402, 42202)

Version = int | str


class SchemaRegistry:
    """Reads schemas from a Redpanda or Confluent registry. It may be shared among threads.

    `verify` is true, false, or the path of a CA file, which is otherwise `REQUESTS_CA_BUNDLE` if that is set.
    `api_key` is sent as `X-API-KEY`. `basic_auth` is a user and password, which may also stand in `base_uri`.
    """

    def __init__(
        self,
        base_uri: str,
        verify: bool | str | os.PathLike[str] = True,
        *,
        api_key: str | None = None,
        basic_auth: tuple[str, str] | None = None,
        timeout: float = 10.0,
    ) -> None:
        parts = urlsplit(base_uri)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("the schema registry's address must be of the form http[s]://host:port")
        self.base_uri = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._timeout = timeout
        self._tls = _tls_context(verify) if parts.scheme == "https" else None

        self._credentials = {"X-API-KEY": api_key.strip()} if api_key else {}
        if basic_auth is None and parts.username is not None:
            basic_auth = unquote(parts.username), unquote(parts.password or "")
        if basic_auth is not None:
            user, password = basic_auth
            self._credentials["Authorization"] = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

        self._fixed: dict[tuple[str, str], dict[str, Any]] = {}
        self._latest: dict[str, tuple[float, dict[str, Any]]] = {}

    def get_schema(self, subject: str, version: Version = LATEST) -> dict[str, Any]:
        """Return the registry's reply, which has `subject`, `version`, `id` and `schema` (JSON text).

        Raise `InvalidMessageError` if there is no such schema, and `TransientRabbitError` for any other failure.
        """
        version = str(version)
        if reply := self._fixed.get((subject, version)):
            return reply
        if version == LATEST and (cached := self._latest.get(subject)) and time.monotonic() < cached[0]:
            return cached[1]
        reply = self._fetch(subject, version)
        self._fixed[subject, str(reply["version"])] = reply
        if version == LATEST:
            self._latest[subject] = time.monotonic() + LATEST_SECONDS, reply
        return reply

    def get_past_schema(self, subject: str, version: Version) -> dict[str, Any]:
        """Return a version even if it has been soft-deleted, as one that another refers to may be."""
        key = subject, str(version)
        if key[1] in (LATEST, "-1"):
            return self.get_schema(subject)
        if not (reply := self._fixed.get(key)):
            reply = self._fixed[key] = self._fetch(*key, "?deleted=true")
        return reply

    def _fetch(self, subject: str, version: str, query: str = "") -> dict[str, Any]:
        wanted = f"version {version:.20} of subject {subject!r:.200}"
        unknown = UnknownSchemaError(f"the schema registry at {self.base_uri} has no {wanted}")
        # Servers resolve dots in a path, and refuse a very long one, in ways that would look like an outage.
        if subject in ("", ".", "..") or len(subject) > 1000 or not (version == LATEST or is_version_number(version)):
            raise unknown

        path = f"/subjects/{quote(subject, safe='')}/versions/{version}{query}"
        request = urllib.request.Request(self.base_uri + path)
        for name, value in self._credentials.items():
            request.add_unredirected_header(name, value)  # A redirect may lead to another host.
        try:
            with urllib.request.urlopen(request, timeout=self._timeout, context=self._tls) as response:
                reply = _parse(response.read())
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and _error_code(error) in _UNKNOWN_CODES:
                raise unknown from None
            raise TransientRabbitError(f"cannot get {wanted} from {self.base_uri}: {describe(error)}") from error
        if not isinstance(reply.get("schema"), str) or "version" not in reply:
            raise TransientRabbitError(
                f"cannot get {wanted} from {self.base_uri}: the reply is not a schema registry's"
            )
        return reply


def is_version_number(text: str) -> bool:
    return len(text) <= 10 and text.isascii() and text.isdigit() and 0 < int(text) <= _MAX_VERSION


def ca_bundle() -> str | None:
    return os.environ.get("REQUESTS_CA_BUNDLE") or None


def _tls_context(verify: bool | str | os.PathLike[str]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_bundle() if isinstance(verify, bool) else verify)
    if verify is False:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _error_code(error: HTTPError) -> object:
    try:
        with error:
            return _parse(error.read()).get("error_code")
    except (OSError, HTTPException):
        return None


def _parse(body: bytes) -> dict[str, Any]:
    try:
        reply = json.loads(body)
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}
