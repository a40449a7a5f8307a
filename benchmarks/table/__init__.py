"""Every pipeline and public method, timed beside its peer: python -m benchmarks.table"""
