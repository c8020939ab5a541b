"""Writes the shell completion scripts: `python -m inspectcli.cli.completions FOLDER`."""

import sys
from pathlib import Path

from typer.completion import get_completion_script  # type: ignore[attr-defined]

NAMES = {"bash": "{}.bash", "zsh": "_{}", "fish": "{}.fish"}


def scripts() -> dict[str, str]:
    """Each script by its file name. They ask the installed command for its subcommands and options."""
    return {
        name.format(program): get_completion_script(
            prog_name=program, complete_var=f"_{program.upper()}_COMPLETE", shell=shell
        )
        + "\n"
        for program in ("inspect", "inspectcli")
        for shell, name in NAMES.items()
    }


if __name__ == "__main__":
    for name, script in scripts().items():
        Path(sys.argv[1], name).write_text(script)
