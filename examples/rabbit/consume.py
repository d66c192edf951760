import contextlib
import signal

from rp_connect.rabbit import RabbitStack

with RabbitStack("settings"), contextlib.suppress(KeyboardInterrupt):
    signal.pause()
