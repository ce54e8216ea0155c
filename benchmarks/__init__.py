"""These benchmarks measure speed, accuracy and robustness. README.md says how to run them."""
