"""The cases, data loaders, scores and peers of tools/evaluate.py."""
