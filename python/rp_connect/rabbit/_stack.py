"""Consumers for the queues that a settings module lists."""

import importlib
import inspect
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rp_connect.rabbit._consumer import Consumer, Handler
from rp_connect.rabbit._envelope import RabbitMessage
from rp_connect.rabbit._publisher import BasicPublisher
from rp_connect.rabbit._registry import SchemaRegistry, Version
from rp_connect.rabbit._server import RabbitServerDetails, connection_fields

_STARTUP_SECONDS = 5.0


class BaseProcessor(ABC):
    """Handles the messages of a subject, one at a time, on its queue's thread."""

    @staticmethod
    @abstractmethod
    def instantiate(schema_registry: SchemaRegistry, basic_publisher: BasicPublisher, config: Any) -> "BaseProcessor":
        """Build the processor, once for each queue. `config` is the settings module."""

    @abstractmethod
    def process(self, message: RabbitMessage) -> bool:
        """Return true to acknowledge the message, or false to dead-letter it. Raise to have it requeued."""


@dataclass
class MessageSubjectConfig:
    """Who handles a subject, and the version it reads at: a number, `latest`, or `None` for the writer's."""

    processor: type[BaseProcessor]
    reader_schema_version: Version | None = None


@dataclass
class RabbitConfig:
    """A queue. Without `message_subjects` it is served by `PROCESSORS`; `publisher_details` defaults to its broker."""

    consumer_details: RabbitServerDetails
    consumed_queue: str
    message_subjects: Mapping[str, MessageSubjectConfig] | None = None
    publisher_details: RabbitServerDetails | None = None


class RabbitStack:
    """Consumes every queue in the `RABBITMQ_SERVERS` of a settings module, by default that named by `SETTINGS_MODULE`.

    As a context manager it brings itself up and stops.
    """

    def __init__(self, settings_module: str = "") -> None:
        self._name = settings_module or os.environ.get("SETTINGS_MODULE", "")
        if not self._name:
            raise ValueError("name the settings module: pass it to RabbitStack, or set SETTINGS_MODULE")
        self._settings = importlib.import_module(self._name)
        self._queues: list[tuple[dict[str, Any], dict[str, Handler]]] = []
        self._publishers: list[BasicPublisher] = []
        self._consumers: list[Consumer] = []
        self._registry = SchemaRegistry(
            self._required("REDPANDA_BASE_URI"), api_key=getattr(self._settings, "REDPANDA_API_KEY", None)
        )

    @property
    def is_healthy(self) -> bool:
        """Whether every consumer is connected now."""
        consumers = self._consumers
        return bool(consumers) and all(consumer.is_connected for consumer in consumers)

    def bring_stack_up(self) -> None:
        """Start consuming in the background, unless that has begun, and give the consumers a moment to connect.

        One that cannot connect logs why and keeps trying, and `is_healthy` is false meanwhile.
        """
        if self._consumers:
            return
        self._queues = self._queues or list(map(self._prepare, self._required("RABBITMQ_SERVERS")))
        try:
            for fields, handlers in self._queues:
                self._consumers.append(Consumer(fields, handlers, self._registry))
        except BaseException:
            self.stop()
            raise
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not self.is_healthy and time.monotonic() < deadline:
            time.sleep(0.01)

    def stop(self) -> None:
        """Let each processor finish what has been fetched for it, which is a second or two of work, then disconnect."""
        consumers, self._consumers = self._consumers, []
        for consumer in consumers:
            consumer.stop()
        for consumer in consumers:
            consumer.join()
        for publisher in self._publishers:
            publisher.close()

    def __enter__(self) -> Self:
        self.bring_stack_up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _prepare(self, queue: RabbitConfig) -> tuple[dict[str, Any], dict[str, Handler]]:
        subjects = queue.message_subjects or {
            subject: MessageSubjectConfig(processor)
            for subject, processor in getattr(self._settings, "PROCESSORS", {}).items()
        }
        if not subjects:
            raise ValueError(f"queue {queue.consumed_queue!r} has no message_subjects, and {self._name} no PROCESSORS")
        publisher = BasicPublisher(
            queue.publisher_details or queue.consumer_details,
            getattr(self._settings, "RABBITMQ_PUBLISH_RETRY_DELAY", 1.0),
            getattr(self._settings, "RABBITMQ_PUBLISH_RETRIES", 3),
        )
        self._publishers.append(publisher)
        classes = dict.fromkeys(config.processor for config in subjects.values())
        processors = {cls: self._instantiate(cls, publisher) for cls in classes}
        fields = connection_fields(queue.consumer_details) | {"queue": queue.consumed_queue}
        if hasattr(self._settings, "RABBITMQ_PREFETCH_COUNT"):
            fields["prefetch_count"] = int(self._settings.RABBITMQ_PREFETCH_COUNT)
        return fields, {
            subject: Handler(processors[config.processor].process, config.reader_schema_version)
            for subject, config in subjects.items()
        }

    def _instantiate(self, cls: type[BaseProcessor], publisher: BasicPublisher) -> BaseProcessor:
        processor = cls.instantiate(self._registry, publisher, self._settings)
        process = getattr(processor, "process", None)
        if process is None:
            raise TypeError(f"expected {cls.__name__}.instantiate to return a processor, got {processor!r}")
        # Its coroutine or generator would count as true, and acknowledge a message that was never processed.
        if inspect.iscoroutinefunction(process) or inspect.isgeneratorfunction(process):
            raise TypeError(f"{cls.__name__}.process must be a plain function that returns true or false")
        return processor

    def _required(self, setting: str) -> Any:
        if not (value := getattr(self._settings, setting, None)):
            raise ValueError(f"the settings module {self._name} must set {setting}")
        return value
