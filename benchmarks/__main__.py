"""Every speed target, as a table of ratios. It takes about an hour; run nothing beside it.

    python -m benchmarks [--philly JOBS.csv] [--alibaba NODES.csv PODS.csv]

Two targets need a public trace. docs/performance.md says where to get them.
"""

from itertools import chain

from benchmarks import (
    binds,
    core,
    crowd,
    dashboard,
    packing,
    philly,
    race,
    reclaim,
    restless,
    topology,
    webhook,
)
from benchmarks.arguments import existing, parser_for
from benchmarks.targets import show

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--philly", type=existing, metavar="JOBS.csv")
    parser.add_argument("--alibaba", type=existing, nargs=2, metavar=("NODES.csv", "PODS.csv"))
    options = parser.parse_args()
    parts = [core.rows(), core.rows_by_model(["gangs"])]
    parts += [
        e.rows() for e in (race, binds, crowd, webhook, dashboard, restless, topology, reclaim)
    ]
    if options.philly:
        parts.append(philly.rows(options.philly))
    if options.alibaba:
        parts.append(packing.rows(*options.alibaba))
    show(chain(*parts))
    if not options.philly:
        print(
            "Not measured without --philly: the replay in 120 s, 1 GiB and half the release's time"
        )
    if not options.alibaba:
        print("Not measured without --alibaba: packing to 95.6%, in 60 s")
