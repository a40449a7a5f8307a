"""A package, so that ``tests.oddities`` is not looked for in a dependency's stray ``tests``."""
