"""Prometheus metrics of a run. Only `server` imports prometheus-client."""
