"""The entry point of the commands in commands.py. Every Python must be able to parse this file."""

import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 7):  # noqa: UP036
        sys.exit("This Python is too old to install uv. Start tools/run.py with Python 3.7 or later, or with `uv run`.")
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    from tools.commands import main

    sys.exit(main())
