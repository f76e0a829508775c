"""The `cudaguard` and `python -m cudaguard` commands, which hand over to the native launcher."""

import os
import shutil
import signal
import sys
from typing import NoReturn

from . import COMMAND


def replace_process(program: str, arguments: list[str]) -> NoReturn:
    # Python ignores these, and the next program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, arguments)


def with_interpreter(arguments: list[str]) -> list[str]:
    """Turns `FLAGS app.py ARGUMENTS` into `FLAGS -- python app.py ARGUMENTS`."""
    for index, argument in enumerate(arguments):
        flags = arguments[:index]
        if argument in ("-m", "-c") or (argument.endswith(".py") and not argument.startswith("-")):
            separator = [] if "--" in flags else ["--"]
            return [*flags, *separator, sys.executable, *arguments[index:]]
        if "--" in flags or shutil.which(argument):
            break  # A command, and what follows is its own.
    return arguments


def run_command() -> NoReturn:
    replace_process(str(COMMAND), ["cudaguard", *sys.argv[1:]])


def run_script() -> NoReturn:
    replace_process(str(COMMAND), ["cudaguard", *with_interpreter(sys.argv[1:])])
