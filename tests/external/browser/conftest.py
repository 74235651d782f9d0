import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import launch_chromium

# The page refreshes more slowly on a busy machine, with up to 30 seconds between polls.
expect.set_options(timeout=90_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def open_dashboard(browser):
    """Open a page, which must raise no script error and ask nothing of any other address."""
    processes, faults, ours = [], [], ["data:"]
    page = browser.new_page()
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((*ours,)) or faults.append(sent.url))

    def open_dashboard(table="", width=1280):
        command = [sys.executable, "-m", "qport", "dashboard", "--port", "0"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        url = processes[-1].stdout.readline().split()[4].rstrip("/")
        ours.append(f"{url}/")
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(f"{url}/#{table}")
        return page

    yield open_dashboard
    page.close()
    for process in processes:
        process.terminate()
        process.communicate()
    assert faults == []
