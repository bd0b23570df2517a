"""Routes the blocks of a source to one tracker per stream."""
