"""These benchmarks check that training survives being killed."""
