"""Pipelines written in Python, which can also use every component of the engine."""

from rp_connect.pipeline._connectors.database import DatabaseSink
from rp_connect.pipeline._connectors.engine import Input, Output, Processor
from rp_connect.pipeline._connectors.http import HTTPSink, HTTPSource
from rp_connect.pipeline._connectors.kafka import KafkaSink, KafkaSource
from rp_connect.pipeline._connectors.memory import CallbackSink, ConsoleSink, IterableSource, PollingSource
from rp_connect.pipeline._connectors.rabbit import RabbitSink, RabbitSource
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._dead_letters import DeadLetterQueue
from rp_connect.pipeline._errors import (
    BackpressureError,
    CircuitOpenError,
    ConfigurationError,
    DataflowError,
    PipelineError,
    RetryExhaustedError,
    SinkError,
    SourceError,
    StageError,
    ValidationError,
)
from rp_connect.pipeline._files.csv_sink import CSVSink
from rp_connect.pipeline._files.sinks import JSONLSink, JSONSink
from rp_connect.pipeline._files.sources import CSVSource, JSONSource
from rp_connect.pipeline._metrics import Counter, Gauge, Histogram, InstrumentedStage, MetricsCollector, StageMetrics
from rp_connect.pipeline._pipeline import Pipeline
from rp_connect.pipeline._protocols import Sink, Source, Stage
from rp_connect.pipeline._stages.breaker import CircuitBreaker, CircuitState
from rp_connect.pipeline._stages.coercion import TypeCoercion
from rp_connect.pipeline._stages.composite import ChainStage
from rp_connect.pipeline._stages.dedup import DeduplicateStage
from rp_connect.pipeline._stages.fields import AddFields, RenameFields, SchemaValidator, SelectFields
from rp_connect.pipeline._stages.functions import FilterStage, FlatMapStage, FlattenStage, KeyByStage, MapStage
from rp_connect.pipeline._stages.holding import AggregateStage, BatchStage, WindowStage
from rp_connect.pipeline._stages.retry import RetryPolicy, RetryStage, retry_async, with_retry

__all__ = [
    "AddFields",
    "AggregateStage",
    "BackpressureError",
    "BatchStage",
    "CSVSink",
    "CSVSource",
    "CallbackSink",
    "ChainStage",
    "CircuitBreaker",
    "CircuitOpenError",
    "CircuitState",
    "ConfigurationError",
    "ConsoleSink",
    "Counter",
    "DatabaseSink",
    "DataflowError",
    "DeadLetterQueue",
    "DeduplicateStage",
    "FilterStage",
    "FlatMapStage",
    "FlattenStage",
    "Gauge",
    "HTTPSink",
    "HTTPSource",
    "Histogram",
    "Input",
    "InstrumentedStage",
    "IterableSource",
    "JSONLSink",
    "JSONSink",
    "JSONSource",
    "KafkaSink",
    "KafkaSource",
    "KeyByStage",
    "MapStage",
    "MetricsCollector",
    "Output",
    "Pipeline",
    "PipelineContext",
    "PipelineError",
    "PollingSource",
    "Processor",
    "RabbitSink",
    "RabbitSource",
    "RenameFields",
    "RetryExhaustedError",
    "RetryPolicy",
    "RetryStage",
    "SchemaValidator",
    "SelectFields",
    "Sink",
    "SinkError",
    "Source",
    "SourceError",
    "Stage",
    "StageError",
    "StageMetrics",
    "TypeCoercion",
    "ValidationError",
    "WindowStage",
    "retry_async",
    "with_retry",
]
