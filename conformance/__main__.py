"""`python -m conformance`."""

from conformance.command import main

if __name__ == "__main__":
    raise SystemExit(main())
