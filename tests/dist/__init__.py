# SPDX-License-Identifier: Apache-2.0
"""Tests that need another build or a heavy outside tool."""
