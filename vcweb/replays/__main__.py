import os
import sys

import django

os.nice(19)
django.setup()

from vcweb.config.collector import collect_rarely  # noqa: E402
from vcweb.replays.running import carry_out  # noqa: E402

collect_rarely()
carry_out(int(sys.argv[1]))
