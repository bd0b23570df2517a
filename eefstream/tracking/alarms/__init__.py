"""The alarms of a stream that are on: their ids, their limits and how they end."""
