"""Measures the report's page in Chromium, over an invented fleet. Each time ends once a frame is painted."""

import argparse
import statistics
import tempfile
from pathlib import Path

from browser import chromium
from invented_estate import fleet, render, save_sweep

PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
FIRST_PAINT = "performance.getEntriesByName('first-contentful-paint')[0].startTime"
STEPS = {
    "search": "search.value = 'p4d user-1'; search.dispatchEvent(new Event('input'));",
    "clear the search": "search.value = ''; search.dispatchEvent(new Event('input'));",
    "sort by name": "document.querySelector('[data-key=name] button').click();",
    "sort by dollars": "document.querySelector('[data-key=usd] button').click();",
    "open a row": "document.querySelector('.opener').click();",
    "show 100 more": "more.click();",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--findings", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    times: dict[str, list[float]] = {name: [] for name in ("headline", "table", *STEPS)}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "report.html"
        path.write_text(render(save_sweep(Path(folder), fleet(options.findings)), "html"), encoding="utf-8")
        for _ in range(options.repeats):
            page = browser.new_page()
            page.goto(path.as_uri())
            times["table"].append(page.evaluate(f"async () => {{ {PAINTED} return performance.now(); }}"))
            times["headline"].append(page.evaluate(FIRST_PAINT))
            summary = page.inner_text("#summary")
            for name, step in STEPS.items():
                timed = f"const start = performance.now(); {step} {PAINTED} return performance.now() - start;"
                times[name].append(page.evaluate(f"async () => {{ {timed} }}"))
            page.close()
        print(f"Chromium {browser.version}, {path.stat().st_size / 1e6:.1f} MB: {summary}")
    for name, each in times.items():
        print(f"{name:<17} median {statistics.median(each):5.0f} ms, slowest {max(each):5.0f} ms")


if __name__ == "__main__":
    main()
