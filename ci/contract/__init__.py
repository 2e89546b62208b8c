"""`ci/contract-docs`: the published contract, generated from the code that enforces it."""
