"""Parse a lock file as often as the argument says. It is copied beside tomli's `src`."""

import sys

sys.path.insert(0, "src")
import tomli

PACKAGE = """
[[package]]  # resolved
name = "package-{n}"
version = "1.{n}.0"
description = "One of the many packages that the project needs"
optional = false
size = 4096{n}
requires = ["left", "right", 'middle']
source = {{ kind = "registry", priority = {n} }}
"""
text = "".join(PACKAGE.format(n=n) for n in range(100))
for _ in range(int(sys.argv[1])):
    assert tomli.loads(text)["package"][99]["source"] == {"kind": "registry", "priority": 99}
