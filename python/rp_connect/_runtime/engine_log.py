"""Sends `logging` to the engine's logger. `lazy_logging` imports this."""

from __future__ import annotations

import logging

from rp_connect._runtime import host


class _EngineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
            if record.name not in ("root", host.SCRIPT_LOGGER):
                text = f"{record.name}: {text}"
            (host.find() or host.Host(0)).log(_engine_level(record), text)
        except Exception:
            self.handleError(record)


def _engine_level(record: logging.LogRecord) -> str:
    if record.levelno >= logging.ERROR:
        return "error"
    if record.levelno >= logging.WARNING:
        return "warn"
    # A library's INFO is silent in ordinary Python, and may hold a URL with a token for every message.
    return "info" if record.levelno >= logging.INFO and "-packages/" not in record.pathname else "debug"


logging.root.addHandler(_EngineHandler())
logging.root.setLevel(logging.INFO)
logging.getLogger(host.SCRIPT_LOGGER).setLevel(logging.DEBUG)  # The engine's own level decides.
