"""Benchmarks. Each bench_TOPIC.py has a function `run(bench: Bench) -> None`."""
