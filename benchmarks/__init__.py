"""Speed and memory of estimable, alone and beside its peers. Run `python -m benchmarks --help`."""
