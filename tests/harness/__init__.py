"""What the end-to-end tests, the guest runner and the benchmarks share."""
