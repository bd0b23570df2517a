"""Tells the usual pauses of a live stream from stalls, loss and absence."""
