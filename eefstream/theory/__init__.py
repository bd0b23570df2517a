"""Order selection rules and likelihood ratio tests on whole arrays, without I/O or a clock."""
