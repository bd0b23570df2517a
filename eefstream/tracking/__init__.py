"""The streaming core: samples in, frames and events out. It does no I/O and knows no clock."""
