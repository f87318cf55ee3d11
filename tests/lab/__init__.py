# SPDX-License-Identifier: Apache-2.0
"""Tests that run in the emulator."""
