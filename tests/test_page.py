"""The web page, in Chromium."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser import PATIENCE_MS, chromium, settled

DAYS = pd.date_range("2026-01-05", periods=84)
VISITS = np.tile([50.0, 70, 80, 70, 90, 30, 20], 12) + np.random.default_rng(0).normal(0, 2, 84).round(1)
TABLE = pd.DataFrame({"date": DAYS, "visits": VISITS})
COUNT_PIXELS = """(canvas, name) => {
  const hex = getComputedStyle(canvas).getPropertyValue(name);
  const ink = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + 3] > 200 && ink.every((value, channel) => Math.abs(data[at + channel] - value) < 9);
  return count;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, service_url):
    """Every test also shows that no script failed, the policy was kept, and no other host was asked."""
    faults, logged, asked = [], [], []
    with browser.new_context(locale="en-US", timezone_id="Pacific/Auckland") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", logged.append)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(service_url)
        yield page
        assert faults == []
        assert [line.text for line in logged if line.type == "error" and "status of 4" not in line.text] == []
        assert [url for url in asked if not url.startswith((service_url, page.url, "blob:", "data:"))] == []


def upload(page, table, name="visits.csv"):
    content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
    page.get_by_label("CSV, Parquet or xlsx").set_input_files({"name": name, "mimeType": "", "buffer": content})
    settled(page)


def click(page, text):
    page.get_by_text(text, exact=True).click()
    settled(page)


def pixels(page, colour):
    return page.locator("#chart canvas").evaluate(COUNT_PIXELS, f"--{colour}")


def downloaded(page):
    with page.expect_download() as download:
        click(page, "Download CSV")
    return pd.read_csv(download.value.path())


def last_readout(page):
    page.locator("#chart").press("ArrowLeft")
    return " ".join(page.locator("#readout").inner_text().split())


def test_the_example_is_forecast_explained_and_pictured(page):
    click(page, "Try the example")
    assert all(pixels(page, colour) for colour in ("history", "accent", "alarm"))
    expect(page.locator("#readout")).to_contain_text("80% interval")
    expect(page.locator("#rationale")).to_contain_text("repeats every 24 hours")
    expect(page.locator("#anomalies")).to_contain_text("2026-03-10 02:00")
    before, after = (page.locator(name) for name in ("#before", "#after"))
    expect(after).to_have_js_property("naturalHeight", 24)
    assert before.get_attribute("src") != after.get_attribute("src")

    page.get_by_label("Series", exact=True).select_option(index=1)
    expect(page.locator("#rationale")).not_to_contain_text("2026-03-10 02:00")


def test_gaps_are_filled_in_the_chart_and_the_download(page):
    upload(page, TABLE.assign(visits=TABLE.visits.mask(TABLE.index.isin([40, 41, 60]))))
    assert pixels(page, "filled") == 0
    click(page, "Fill gaps")
    assert pixels(page, "filled") > 0
    table = downloaded(page)
    assert table.index[table.filled].tolist() == [40, 41, 60] and table.y.notna().all()


def test_steering_moves_the_forecast_and_the_download_is_what_is_shown(page):
    upload(page, TABLE)
    plain = downloaded(page).forecast
    page.get_by_label("Level").fill("40")
    settled(page)
    steered = downloaded(page).forecast
    assert steered.mean() > 1.1 * plain.mean()
    shown = re.search(r"Forecast ?([\d.]+) .* outlook ?([\d.]+) 2026-04-12", last_readout(page))
    assert [float(text) for text in shown.groups()] == pytest.approx([steered.iloc[-1], plain.iloc[-1]], rel=1e-3)

    click(page, "Reset outlook")
    expect(page.locator("#readout")).not_to_contain_text("outlook")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "write"), [("visits.parquet", "to_parquet"), ("visits.xlsx", "to_excel")])
def test_other_formats_give_what_csv_gives(page, name, write):
    upload(page, TABLE)
    expected, file = downloaded(page), io.BytesIO()
    getattr(TABLE, write)(file, index=False)
    upload(page, file.getvalue(), name)
    np.testing.assert_allclose(downloaded(page).forecast, expected.forecast, rtol=1e-5)


def test_a_dropped_file_is_read(page):
    script = "text => { const held = new DataTransfer(); held.items.add(new File([text], 'a.csv')); return held; }"
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(script, TABLE.to_csv(index=False))})
    expect(page.locator("#rationale")).to_contain_text("every 7 days")


def test_an_ambiguous_file_is_settled_by_the_field_that_the_server_names(page, api):
    ambiguous = b"date,visits\n" + b"".join(b"0%d/01/2026,%d\n" % (day, day) for day in range(1, 9))
    upload(page, ambiguous)
    refusal = api.post("/v1/impute", content=ambiguous, headers={"Content-Type": "text/csv"}).json()["detail"]
    expect(page.get_by_role("alert")).to_have_text(refusal)
    expect(page.locator(".named")).to_contain_text("date_order")

    page.get_by_label("Date order").select_option("mdy")
    settled(page)
    expect(page.get_by_role("alert")).to_be_hidden()
    assert downloaded(page).ds[0] == "2026-09-01"

    upload(page, ambiguous, "another.csv")
    expect(page.get_by_role("alert")).to_have_text(refusal)
    expect(page.locator("#result")).to_be_hidden()


def test_rows_of_future_covariates_are_not_drawn_as_history(page):
    page.get_by_text("How to read the file").click()
    page.get_by_label("Covariates in").fill("price")
    page.get_by_label("Steps ahead").fill("3")
    page.keyboard.press("Tab")
    upload(page, TABLE.assign(visits=TABLE.visits.mask(TABLE.index >= 77), price=np.arange(84) % 5))
    assert re.search(r"Forecast ?\d.* 2026-03-25", last_readout(page))


def test_an_unusable_series_does_not_hide_the_others(page):
    upload(page, pd.concat([TABLE.assign(id="closed", visits=np.nan), TABLE.assign(id="open")]))
    expect(page.locator("#rationale")).to_contain_text("every 7 days")
    page.get_by_label("Series", exact=True).select_option("closed")
    expect(page.get_by_label("Warnings")).to_contain_text("missing")
    expect(page.locator("#chart")).to_be_hidden()


def test_markup_in_a_file_stays_text(page):
    markup = "<img id=planted src=x>"
    upload(page, TABLE.rename(columns={"visits": markup}).assign(other=1.0), f"{markup}.csv")
    expect(page.locator("#file-name")).to_have_text(f"{markup}.csv")
    expect(page.locator("#series option").first).to_have_text(markup)
    upload(page, TABLE.astype(str).replace(str(VISITS[5]), markup))
    expect(page.get_by_role("alert")).to_contain_text(markup)
    expect(page.locator("#planted")).to_have_count(0)


@pytest.mark.slow
def test_the_keyboard_is_enough_on_a_narrow_screen(page):
    def tab_to(name):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab never reached {name}")

    page.set_viewport_size({"width": 320, "height": 640})
    for name, key in [("example", "Enter"), ("level", "ArrowRight"), ("chart", "ArrowLeft")]:
        tab_to(name)
        page.keyboard.press(key)
        settled(page)
    expect(page.locator("#rationale")).to_contain_text("5% above")
    expect(page.locator("#readout")).to_contain_text("2026-03-14 23:00")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.slow
def test_a_key_is_asked_for_and_then_used(page, stack):
    page.goto(stack.start("serve", api_keys="team:secret").ready().url)
    key = page.get_by_label("API key")
    expect(key).to_be_focused()
    key.fill("wrong")
    click(page, "Try the example")
    expect(page.get_by_role("alert")).to_contain_text("The API key is missing or wrong")
    key.fill("secret")
    key.press("Enter")
    settled(page)
    assert len(downloaded(page)) == 2 * 48
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(api):
    policy = api.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert api.get("/page/vendor/uPlot.LICENSE").status_code == 200
    assert api.get("/page/%2e%2e/__init__.py").status_code == 404
