# SPDX-License-Identifier: Apache-2.0
"""Tests that need this machine's own KVM, or none."""
