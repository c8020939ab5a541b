"""How soon a page with 10,000 findings on 1,000 synthetic photos is on the screen, and how soon a filter is."""

import shutil
import statistics
import sys
import time

import numpy as np
from common import HERE, WORK
from playwright.sync_api import sync_playwright

import inspectcli
from inspectcli import Findings, Header, Record, Stream

sys.path.append(str(HERE.parent / "samples"))
import ropes

CLASSES = ["broken wire", "rust", "wear", "loose strand"]
# The pictures in view are decoded, and the frame after the one that draws them has begun.
SHOWN = """async () => {
  const inView = [...document.images].filter((image) => image.getBoundingClientRect().top < innerHeight);
  await Promise.all(inView.map((image) => image.decode()));
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""

folder, rng = WORK / "page", np.random.default_rng(0)
if not (folder / "report").exists():
    ropes.write_photos(folder, 20, seed=0)
    records = []
    for number in range(1000):
        corners = rng.uniform(0, (560, 400), (10, 2))
        boxes = np.hstack([corners, corners + rng.uniform(10, 80, (10, 2))]).round(2)
        found = Findings.of(boxes, rng.choice(CLASSES, 10).tolist(), rng.uniform(0.2, 1, 10).round(4))
        position = {"lat": 50 + number * 1e-5 + rng.normal(0, 1e-4), "lon": 8 + number * 1e-4}
        path = folder / f"rope_{number % 20 + 1}.jpg"
        records.append(Record(f"{number}.jpg", path, 640, 480, "checked", found, position=position))
    inspectcli.report(Stream(Header().with_classes(CLASSES), records), folder / "report")

STEPS = {
    "open": lambda page: page.goto((folder / "report" / "index.html").as_uri()),
    "sort by score": lambda page: page.select_option("#sort", "score"),
    "filter by class": lambda page: page.select_option("#class", "rust"),
    "filter by score": lambda page: page.fill("#score", "0.8"),
}
seconds = {name: [] for name in STEPS}
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for _ in range(5):
        page = browser.new_page(viewport={"width": 1400, "height": 1200})
        for name, step in STEPS.items():
            start = time.perf_counter()
            step(page)
            page.evaluate(SHOWN)
            seconds[name].append(time.perf_counter() - start)
        page.close()
    print(f"Chromium {browser.version}, {(folder / 'report' / 'index.html').stat().st_size / 1e6:.1f} MB of HTML")
for name, own in seconds.items():
    print(f"  {name:16} median {statistics.median(own):.2f} s, worst {max(own):.2f} s")
