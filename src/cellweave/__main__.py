"""The ``cellweave`` command: the project's Kedro commands, from any folder."""

import os

from cellweave.project import CONF, enclosing_project


def main() -> None:
    project = enclosing_project()
    logging = project / "conf" / "logging.yml" if project else None
    # Kedro reads this as it is imported.
    chosen = logging if logging and logging.exists() else CONF / "logging.yml"
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(chosen))
    from cellweave.cli import cli

    cli(prog_name="cellweave")


if __name__ == "__main__":
    main()
