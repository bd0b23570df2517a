"""Sinusoids of unknown frequency: estimated from one record, or tracked as lines."""
