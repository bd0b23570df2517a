"""Lets a sink extend the process's shutdown for as long as its delivery makes progress."""

import threading

STALL_TIMEOUT_SECONDS = 3.0
"""After `stop` is set, a sink gives up after this long without progress, and counts the rest."""

delivery_progress = threading.Event()
"""A sink sets this, from any thread, at each delivery. It restarts the shutdown timeout."""

abort_request = threading.Event()
"""Set by a second Ctrl-C. A sink then gives up at once, and counts the rest."""
