"""Every speed target, as a table of ratios. It takes about 45 minutes; run nothing beside it."""

from itertools import chain

from benchmarks import core, crowd, race, restless, topology, webhook
from benchmarks.arguments import parser_for
from benchmarks.targets import show

if __name__ == "__main__":
    parser_for(__doc__).parse_args()
    show(chain(*(each.rows() for each in (core, race, crowd, restless, webhook, topology))))
