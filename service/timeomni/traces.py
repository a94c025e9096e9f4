"""OpenTelemetry traces. They hold names, counts and times, and never a series' values or an exception's text.

Until `configure` finds an endpoint, nothing of OpenTelemetry is imported and each function here returns at once.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from timeomni.errors import InvalidInput

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

Carrier = Mapping[str, str]  # the headers that continue a trace: `traceparent`, and perhaps `tracestate`

_tracer: Tracer | None = None
# The trace of each picture that a reasoner is working on, since a batch mixes requests.
of_pictures: ContextVar[Sequence[Carrier]] = ContextVar("of_pictures", default=())


def configure() -> None:
    """From the SDK's standard variables."""
    global _tracer
    if not _variable("ENDPOINT") or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return
    if _variable("PROTOCOL") not in ("", "http/protobuf"):
        raise InvalidInput("OTEL_EXPORTER_OTLP_PROTOCOL: only http/protobuf is spoken, usually on port 4318.")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "timeomni"}).merge(OTELResourceDetector().detect())
    # Not made the global provider, which would start FastAPI's own spans. Those record queries and exceptions.
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("timeomni")


class Span:
    """It has no current context, so that one thread can hold a span open for each chunk of a batch."""

    def __init__(self, name: str, parent: Carrier, kind: str) -> None:
        self.carrier: dict[str, str] = {}
        if _tracer is None:
            return
        from opentelemetry import propagate, trace

        self._span = _tracer.start_span(name, propagate.extract(parent), trace.SpanKind[kind])
        propagate.inject(self.carrier, trace.set_span_in_context(self._span))

    def describe(self, attributes: Mapping[str, str | int | float], name: str = "", failed: bool = False) -> None:
        if not self.carrier:
            return
        from opentelemetry.trace import StatusCode

        self._span.set_attributes(attributes)
        if name:
            self._span.update_name(name)
        if failed:
            self._span.set_status(StatusCode.ERROR)

    def end(self) -> None:
        if self.carrier:
            self._span.end()


@contextmanager
def spans(name: str, parents: Sequence[Carrier], kind: str) -> Iterator[list[Span]]:
    """One under each parent. `kind` is OpenTelemetry's, such as SERVER."""
    started = [Span(name, parent, kind) for parent in parents]
    try:
        yield started
    finally:
        for span in started:
            span.end()


def log_fields(carrier: Carrier) -> dict[str, str]:
    return {"trace_id": carrier["traceparent"].split("-")[1]} if "traceparent" in carrier else {}


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
