"""Sinks write outputs to targets. `writer` defines the interface, and `registry` lists them."""
