"""The default detector: a multi-alternative GLRT over unknown kind and unknown duration."""
