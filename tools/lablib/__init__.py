# SPDX-License-Identifier: Apache-2.0
"""The lab: emulated hosts with real KVM inside. docs/lab.md is the manual."""

from pathlib import Path

LABLIB = Path(__file__).resolve().parent
CHECKOUT = LABLIB.parent.parent
