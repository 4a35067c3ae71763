"""Takes the README's screenshot: `make screenshot`."""

import sys
import tempfile
from pathlib import Path

from tests.support.browser import signed_in
from tests.support.processes import server

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        server(Path(folder), "demo") as demo,
        signed_in(demo) as page,
    ):
        page.set_viewport_size({"width": 1280, "height": 1090})
        page.wait_for_timeout(3000)
        page.screenshot(path=sys.argv[1])
