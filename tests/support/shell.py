# SPDX-License-Identifier: Apache-2.0
"""Runs the commands that a user would type to build and install."""

import subprocess

STRICT = "-Wall -Wextra -Wno-unused-parameter -Werror -pedantic"


def sh(script, directory, check=True):
    result = subprocess.run(["bash", "-ec", script], cwd=directory, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            timeout=1200, check=False)
    if check and result.returncode:
        raise AssertionError(f"{script}\nexited with {result.returncode}:\n{result.stdout[-6000:]}")
    return result.stdout if check else result.returncode
