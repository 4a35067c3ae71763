#!/usr/bin/env python3
"""The same as the `vcweb` command."""

from vcweb.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
