"""Save a report's verdict and first section as a small PNG: picture.py REPORT PNG."""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
WIDTH = 1180

report, target = map(Path, sys.argv[1:])
with sync_playwright() as playwright:
    chromium = shutil.which("chromium") or sys.exit("This needs chromium.")
    browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
    page = browser.new_page(offline=True, viewport={"width": WIDTH, "height": 900})
    page.goto(report.resolve().as_uri())
    height = page.locator(".figures").first.evaluate("maps => maps.offsetTop + maps.offsetHeight")
    shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
Image.open(io.BytesIO(shot)).quantize(256, Image.Quantize.FASTOCTREE).save(target, optimize=True)
