"""The ``cellweave`` command: the project's Kedro commands, from any folder."""

import os

from cellweave.shell.project import logging_file


def main() -> None:
    # Kedro reads this as it is imported.
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(logging_file()))
    from cellweave.cli import cli

    cli(prog_name="cellweave")


if __name__ == "__main__":
    main()
