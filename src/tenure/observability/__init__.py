"""Observability: a one-way projection of the ledger. Nothing in the runtime imports it, and it writes to no store.

    metrics = Metrics(system, scopes=None, prices="prices.toml", thresholds="thresholds.toml")
    while not metrics.refresh(limit=20_000):    # bounded work; true once it has caught up
        ...
    metrics.report(since="2026-03-01")          # {"position", "head", "days", "total", "findings"}; reads nothing

    trace(system, "session-1", scope="acme")    # {"session_id", "spans", "findings"}

A server keeps one `Metrics` for each set of scopes, and refreshes it from any thread. Both results are ready for
JSON. `summary.py` lists the metrics of a day, and `tree.py` the fields of a span.
"""

from tenure.observability.export import Exported, export_track
from tenure.observability.metrics import Metrics
from tenure.observability.otlp import OtlpExporter
from tenure.observability.track_files import track_metrics
from tenure.observability.tree import trace

__all__ = ["Exported", "Metrics", "OtlpExporter", "export_track", "trace", "track_metrics"]
