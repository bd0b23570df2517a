"""Stream status, bounded history, and the snapshots that the dashboard and the report draw."""
