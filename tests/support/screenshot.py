"""Takes the README's screenshots: `make screenshot`."""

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
        page.screenshot(path=f"{sys.argv[1]}/overview.png")
        page.goto(f"{demo.url}/jobs/?queue=speech&phase=Pending")
        page.locator("table.list tbody th a").last.click()
        page.set_viewport_size({"width": 1280, "height": 760})
        page.wait_for_selector("#why")
        page.screenshot(path=f"{sys.argv[1]}/waiting.png")
