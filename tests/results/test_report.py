"""The report, in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import bayesmodels as bm
from bayesmodels.reports.canvas import png

pytestmark = pytest.mark.xdist_group("report")

NAMES = ["<script>alert(1)</script>", "a & b", r"$x_1$ \frac", "_" + "very_long_" * 12]
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(50, 4)), [f"<img src=x{i}>" for i in range(50)], NAMES)
Y = (X @ [1, 0.4, 0, 0] + rng.normal(size=50)).rename("</title><b>$\\y$")


@pytest.fixture(scope="module")
def browser():
    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture(scope="module")
def comparison():
    fits = {
        name: bm.linear.fit(X[NAMES[: i + 1]], Y, random_seed=0) for i, name in enumerate(NAMES)
    }
    flat, rough = bm.linear.fit(X, Y, prior="flat"), bm.linear.fit(X, Y, method="mle")
    return bm.compare(fits | {"flat": flat, "point": rough, "failed": ValueError("<i>No.</i>")})


@pytest.fixture(scope="module")
def report(comparison, tmp_path_factory):
    return comparison.to_html(tmp_path_factory.mktemp("report") / "report.html")


def opened(browser, path, **options):
    page, requests = browser.new_context(offline=True, **options).new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    return page


def test_its_parts_come_in_order_and_names_stay_text(browser, report, comparison):
    page = opened(browser, report)
    sections = page.eval_on_selector_all("section, footer", "parts => parts.map(part => part.id)")
    assert sections == ["summary", "answer", "fit", "ranking", "models", "record"]
    assert page.locator("#ranking > div tbody th").all_inner_texts() == list(comparison.table.index)
    assert page.locator("script, b, main img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert comparison.verdict.startswith(page.locator(".verdict").inner_text())
    assert "improper" in page.locator("#ranking > .notes").inner_text()
    assert "<i>No.</i>" in page.locator("#ranking > .notes").inner_text()
    assert png(comparison.plot()).startswith(b"\x89PNG")
    assert "<script>" not in comparison._repr_html_() + comparison.fits["flat"]._repr_html_()


def test_it_fits_a_phone_and_suits_dark_mode_and_print(browser, report):
    page = opened(browser, report, viewport={"width": 360, "height": 740}, color_scheme="dark")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.currentSrc != image.src)")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(20, 20, 20)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    assert page.pdf().startswith(b"%PDF")


def test_unreliable_figures_are_marked_where_they_stand(browser, tmp_path):
    with pytest.warns(bm.ConvergenceWarning):
        short = bm.gmm.fit(Y, 2, draws=20, random_seed=0)
    path = bm.Comparison({"short": short, "normal": bm.normal.fit(Y)}).to_html(
        tmp_path / "r.html", sensitivity=False
    )
    page = opened(browser, path)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert "not reliable" in page.locator("#ranking > div tr", has_text="short").inner_text()
    assert (
        "not reliable"
        in page.locator("article[aria-label=short]")
        .locator("h4", has_text="Parameters")
        .inner_text()
    )
    assert (
        "treat it with care"
        in opened(browser, short.to_html(tmp_path / "one.html")).locator(".verdict").inner_text()
    )


@pytest.mark.slow
def test_twenty_models_or_many_rows_stay_small(tmp_path):
    x = np.random.default_rng(1).normal(size=(100_000, 2))
    twenty = bm.curve.fit(
        x[:200, 0], np.sin(3 * x[:200, 0]) + 0.2 * x[:200, 1], "rbf", range(3, 23)
    ).comparison
    long = bm.compare(
        [
            bm.linear.fit(x[:, :i], x.sum(axis=1) + np.sin(np.arange(len(x))), draws=50)
            for i in (1, 2)
        ]
    )
    for each in (twenty, long):
        page = each.to_html(tmp_path / "report.html").read_text(encoding="utf-8")
        assert page.count("<article") == len(each.fits)
        assert len(page) < 5e6
