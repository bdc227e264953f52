"""Runs the named tests for CTest. Exits 77, which CTest reports as skipped, if any was skipped."""

import sys
import unittest

if __name__ == "__main__":
    result = unittest.main(module=None, exit=False, verbosity=2).result
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        sys.exit(1)
    sys.exit(77 if result.skipped else 0)
