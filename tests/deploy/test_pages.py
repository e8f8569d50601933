"""The pages in headless Chromium. OPTATLAS_SCREENSHOTS names a folder to leave pictures in."""

import json
import math
import os
import shutil
from urllib.parse import quote

import pytest
from programs import SCRIPT_NAME, Home, append, rows, spike, until
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

CHART = "Chart.getChart('loss')"


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, awaited):
        self.driver.get(url)
        return self.wait_for(awaited)

    def wait_for(self, selector):
        return until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), 20)[0]

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")

    def series(self):
        return dict(self.value(f"{CHART}.data.datasets.map(d => [d.label, d.data])"))

    def click(self, text):
        self.driver.find_element(By.XPATH, f"//button[.='{text}']").click()

    def errors(self):
        # A page comes first without its token, by design.
        return [e["message"] for e in self.driver.get_log("browser") if " 401 " not in e["message"]]

    def photograph(self, name):
        if folder := os.environ.get("OPTATLAS_SCREENSHOTS"):
            self.driver.save_screenshot(f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def chromium():
    os.environ["SE_AVOID_STATS"] = "true"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync disable-dev-shm-usage window-size=1280,1400"
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield Browser(driver)


@pytest.fixture
def browser(chromium):
    yield chromium
    errors = chromium.errors()
    chromium.driver.get("about:blank")
    chromium.errors()
    assert errors == []


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("pages")) as home:
        home.serve()
        home.file = home.send("spiked", rows(0, 5000, spike(3000)), follow=True)
        home.send(SCRIPT_NAME, rows(0, 500), group=SCRIPT_NAME)
        home.send("broken", rows(0, 900, dict.fromkeys(range(700, 900), math.nan)), follow=True)
        home.link = home.run("optatlas-server", "link").strip()
        yield home


def open_run(browser, served, name):
    browser.open(served.link, "table")
    return browser.open(f"{served.url}/run?name={quote(name)}", "#loss")


def test_the_link_opens_the_list_with_trouble_first(browser, served):
    browser.open(served.link, "table")
    assert browser.driver.current_url == served.url + "/"
    assert browser.texts(".run > a")[:2] == ["broken", "spiked"]
    assert browser.driver.get_cookies() == []
    browser.photograph("list")
    browser.wait_for("input").send_keys("SPIK")
    assert browser.texts(".run > a") == ["spiked"]


def test_without_the_token_a_page_asks_for_it(browser, served):
    browser.open(served.url + "/#token=wrong", "form")
    assert browser.texts("h2") == ["The token was refused"]
    browser.open(served.url + "/run?name=spiked", "input").send_keys(served.link + "\n")
    browser.wait_for("#loss")


def test_a_run_page_draws_the_report(browser, served):
    open_run(browser, served, "spiked")
    browser.photograph("run")
    report = served.page("/run?name=spiked")["run"]["report"]
    assert browser.texts(".lead") == [report["summary"]]
    series = browser.series()
    assert max(point["y"] for point in series["lowest to highest"]) == 9
    assert series["forecast"][-1]["y"] == report["forecast"]["points"][-1]["loss"]
    assert browser.value("Chart.getChart('moves').data.datasets[0].data.length") > 2
    cells = browser.texts("td")
    assert report["events"][0]["text"] in cells
    assert {"event raised", "curvature", "noise"} <= set(cells)
    fetched = browser.value("performance.getEntriesByType('resource').map(e => e.name)")
    assert all(url.startswith(served.url) for url in fetched)
    browser.value(f"picture({CHART}, 'a', 'b').then(png => window.png = png)")
    assert until(lambda: browser.value("window.png?.size")) > 10_000


def test_a_drag_zooms_to_single_steps_and_a_refresh_keeps_the_zoom(browser, served):
    canvas = open_run(browser, served, "spiked")
    offset = browser.value(f"{CHART}.scales.x.getPixelForValue(3000) - {CHART}.width / 2")
    drag = ActionChains(browser.driver).move_to_element_with_offset(canvas, int(offset) - 10, 0)
    drag.click_and_hold().move_by_offset(20, 0).release().perform()
    until(lambda: {"x": 3000, "y": 9} in browser.series()["loss"])

    append(served.file, rows(5000, 5100))
    until(lambda: "at step 5,099" in browser.texts(".tile span"))
    assert browser.value(f"{CHART}.scales.x.max") < 4000
    browser.click("Whole run")
    assert browser.value(f"{CHART}.scales.x.max") > 5000


def test_a_name_stays_text(browser, served, tmp_path):
    page = tmp_path / "page.html"
    served.run("optatlas", "diagnose", "--run", SCRIPT_NAME, "--html", page)
    browser.open(served.link, "table")
    assert browser.texts(".run > a").count(SCRIPT_NAME) == 1
    quoted = quote(SCRIPT_NAME)
    for url in [f"{served.url}/?group={quoted}", f"{served.url}/run?name={quoted}", page.as_uri()]:
        browser.open(url, "table")
        assert browser.texts("h1") == [SCRIPT_NAME]
        assert browser.value("[window.hacked, document.images.length]") == [None, 0]


def open_file(browser, home, text, name="log.csv"):
    log, page = home.path / name, home.path / "page.html"
    log.write_text(text)
    report = json.loads(home.run("optatlas", "diagnose", log, "--json", "--html", page))
    browser.open(page.as_uri(), "#loss")
    assert browser.texts(".lead") == [report["summary"]]
    assert browser.value("performance.getEntriesByType('resource')") == []
    return report


@pytest.mark.parametrize(
    ("label", "loss"),
    [("curvature", lambda step: 0.98**step), ("sublinear", lambda step: 1 / step)],
)
def test_the_binding_fit_lies_on_the_loss(browser, home, label, loss):
    open_file(browser, home, "step,loss\n" + "".join(f"{k},{loss(k)}\n" for k in range(1, 600)))
    for point in browser.series()[f"{label} fit"]:
        assert point["y"] == pytest.approx(loss(point["x"]), rel=0.1)


@pytest.mark.parametrize(
    "points",
    [
        [(0, 1.0)],
        [(k, math.nan) for k in range(50)],
        [(k, 3.0) for k in range(50)],
        [(k, -k) for k in range(50)],
        [(k, (-1) ** k * 1e308) for k in range(50)],
        [(k, 5e-324 * (50 - k)) for k in range(50)],
        [(2**63 - 60 + k, 1 / (k + 1)) for k in range(50)],
    ],
    ids=["one", "nan", "constant", "negative", "huge", "denormal", "late"],
)
def test_extreme_runs_are_drawn(browser, home, points):
    open_file(browser, home, "step,loss\n" + "".join(f"{k},{y}\n" for k, y in points))
    for button in ["Log loss", "Log step"]:
        browser.click(button)
    assert "undefined" not in browser.value("document.body.innerText")


def test_a_file_name_need_not_be_utf8(browser, home):
    open_file(browser, home, rows(0, 50), os.fsdecode(b"caf\xe9.csv"))
    assert browser.texts("h1") == ["caf\\xe9"]


def test_nothing_overflows_a_phone(browser, served):
    metrics = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False}
    browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.open(served.link, "table")
    widths = [browser.value("document.documentElement.scrollWidth")]
    open_run(browser, served, SCRIPT_NAME)
    widths.append(browser.value("document.documentElement.scrollWidth"))
    browser.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert max(widths) <= 390
