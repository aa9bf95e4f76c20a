"""Random commands for the oracle property test. A new type is one module, listed in FAMILIES."""

from . import generic, hashes, strings

FAMILIES = [strings.family, hashes.family, generic.family]
