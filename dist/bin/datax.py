#!/usr/bin/env python
"""Hands DataX's command line to datax-rs. It runs under Python 2.7 and 3."""

import os
import sys


def main():
    # type: () -> None
    binary = os.path.join(os.path.dirname(os.path.realpath(__file__)), "datax-rs")
    try:
        # Replacing this process lets signals and the exit status pass straight through.
        os.execv(binary, [binary, "run"] + sys.argv[1:])
    except OSError as error:
        sys.exit("cannot start " + binary + ": " + str(error) + "; unpack the archive again")


if __name__ == "__main__":
    main()
