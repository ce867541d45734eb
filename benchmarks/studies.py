"""The long statistical studies, at full size. The slow tests hold a seeded sample of each."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(["-m", "study", "-rP", "--durations=0", *sys.argv[1:]]))
