"""The `tensmith` command."""

import sys

from tensmith import _native


def main() -> int:
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
