"""Time the chosen rows, or all of them, and print the whole table."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.table.inputs import SIZES
from benchmarks.table.layout import markdown
from benchmarks.table.running import CHOICES, measure, measure_peers


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.table", description=__doc__)
    parser.add_argument("--rows", nargs="*", choices=CHOICES, default=CHOICES)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--folder", type=Path, help="keeps the inputs and results for another time")
    parser.add_argument("--no-peers", action="store_true", help="skip peers that are not kept yet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(options.folder or temporary).resolve()
        measure(options.rows, options.sizes, root)
        if not options.no_peers:
            measure_peers(options.sizes, root)
    print(markdown())


if __name__ == "__main__":
    main()
