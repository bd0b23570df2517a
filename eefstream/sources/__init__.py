"""Sources are async iterators of blocks. Each owns its resource and assigns sample indices."""
