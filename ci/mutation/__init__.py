"""`ci/mutate`: mutation testing, with the shipped contract as the only test suite."""
