"""Takes the README's picture: python -m benchmarks.explore_picture OUT.png [explore's arguments]"""

import io
import shutil
import sys

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.explore import serving

with serving(*sys.argv[2:]) as url, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 400})
    page.goto(url)
    page.wait_for_selector("#likeness li")
    page.wait_for_selector("#results[aria-busy=true]", state="detached", timeout=120_000)
    picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(sys.argv[1], optimize=True)
