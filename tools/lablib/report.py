# SPDX-License-Identifier: Apache-2.0
"""The lab's own words: errors and notes, all on stderr."""

import sys

EXIT_TIMEOUT = 124
EXIT_FAILURE = 125


class LabError(Exception):
    """A failure of the lab itself: what went wrong, what to do, and the log that shows it."""

    def __init__(self, what: str, cure: str, log: str = "", status: int = EXIT_FAILURE) -> None:
        super().__init__(what)
        self.cure = cure
        self.log = log
        self.status = status

    def show(self) -> None:
        if self.log:
            print(self.log, file=sys.stderr)
        say(f"{self}\n     {self.cure}")


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])
