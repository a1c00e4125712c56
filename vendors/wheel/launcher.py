"""Ochre's files. The driver finds its parts relative to itself, so they all stay in this folder."""

import os
import signal
import sys


def main() -> None:
    """Replaces Python with the `ochre` command."""
    command = os.path.join(os.path.dirname(__file__), "bin", "ochre")
    # Python ignores these, and the programs that `ochre run` starts would inherit that.
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])
