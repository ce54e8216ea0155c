"""These benchmarks measure scores on public data sets."""
