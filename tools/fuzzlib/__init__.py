# SPDX-License-Identifier: Apache-2.0
"""What tools/fuzz is made of."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class FuzzError(Exception):
    """A failure of the tool itself, as opposed to a finding."""

    def __init__(self, what: str, cure: str, log: str = "") -> None:
        super().__init__(what)
        self.cure = cure
        self.log = log


def say(text: str) -> None:
    print(f"fuzz: {text}", file=sys.stderr, flush=True)
