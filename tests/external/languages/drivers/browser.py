"""Does what its standard input says, with qport.js in Chromium. See ../driver.py."""

import os
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from support.browser import launch_chromium, served

BUILD = Path(__file__).parents[1] / "build" / "browser"
START = """async (server) => {
  window.runFrame = (await import("./obey.js")).driverOf(qport, server);
}"""

with served(BUILD) as url, sync_playwright() as playwright:
    page = launch_chromium(playwright).new_page()
    page.goto(url)
    page.evaluate(START, os.environ["QPORT_SERVER"])
    for line in sys.stdin:
        print(page.evaluate("(line) => runFrame(line)", line), flush=True)
