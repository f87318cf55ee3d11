# SPDX-License-Identifier: Apache-2.0
"""The benchmarks. docs/performance.md has the figures, and says how to add a case."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
