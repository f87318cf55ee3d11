# SPDX-License-Identifier: Apache-2.0
"""The tests of SPE and of the host ABI again, on the newest series and on 64 KiB pages."""

import pytest

from lab import test_host_patches, test_spe
from lablib.spe_kernel import NEWEST_SERIES
from support.lab import LabTest

pytestmark = pytest.mark.long

HOSTS = {"Newest": ("--host-kernel", NEWEST_SERIES), "Pages64K": ("--host-pages", "64K")}
# The other classes of test_spe.py expect a window and its tables to be in 4 KiB pages.
FOR_ANY_PAGE_SIZE = (test_spe.Erratum, test_spe.ErratumUnprotected, test_spe.ChurnPinned)


def _variants():
    for module in test_host_patches, test_spe:
        for name, test in vars(module).items():
            if isinstance(test, type) and issubclass(test, LabTest) and test.SCRIPT:
                if "--stock-host" in test.OPTIONS:
                    continue
                for host, options in HOSTS.items():
                    if host == "Pages64K" and module is test_spe and test not in FOR_ANY_PAGE_SIZE:
                        continue
                    yield type(host + name, (test,),
                               {"OPTIONS": (*test.OPTIONS, *options), "__module__": __name__})


globals().update({variant.__name__: variant for variant in _variants()})
