import http.client
import json
import shutil
import signal
import threading
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ratchet.commands.activity import Activity, LoopBudget, announce, announcing
from ratchet.config.schema import Tier
from ratchet.measure.live_run import LiveRunFile
from ratchet.report.data import ReportData
from ratchet.report.page import page
from ratchet.report.server import Dashboard
from ratchet.report.view import view
from ratchet.rows.progress import Progress
from ratchet.rules.trial import RunRequest
from tests.support.made_up_rows import CONFIG, ledger
from tests.support.project import tier

ITEMS = r""". ./model/model.sh
echo "{\"step\": 1, \"value\": $COST}" >> "$RATCHET_PROGRESS"
echo "{\"cost\": $COST, \"items\": {\"only\": $COST}}"
"""
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def opened(browser, url, **options):
    """A tab that must log no error and ask for nothing but its own address."""
    tab, trouble = browser.new_page(**options), []
    tab.on("pageerror", trouble.append)
    tab.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    tab.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))
    tab.goto(url)
    yield tab
    tab.close()
    assert trouble == []


@contextmanager
def serving(project):
    with Dashboard(ReportData(project.campaign()), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_saved_page_filters_and_opens_rows_as_text(bare, browser):
    project = bare.start(tier("fast") + tier("full"))
    project.judge(45, details={"params": {HOSTILE: HOSTILE, "rate": 0.1}, "cost_usd": 0.5})
    project.judge(1, f"cat <<'END' >&2\n{HOSTILE}\nEND\nexit 1\n", description=HOSTILE)
    project.ratchet("report", "--html", "-o", str(saved := project.home / "page.html"))
    with opened(browser, saved.as_uri()) as tab:
        titles = set(tab.locator("h2").all_inner_texts())
        assert {"Tier funnel", "Where the money went", "Surrogate fast against full", "Knob rate"} < titles
        assert tab.locator("#rows tr").count() == 3
        tab.fill("#search", "ONERROR crash")
        tab.click("#rows tr")
        assert tab.locator("#rows tr").count() == 1
        diff, output = tab.locator("#detail pre").all_inner_texts()
        assert f"+{HOSTILE}" in diff and HOSTILE in output and tab.inner_text("#detail h2") == HOSTILE
        assert tab.locator("img").count() == 0


def test_a_phone_shows_the_gain_and_the_rows_and_a_discard_says_why_and_how_to_get_it_back(bare, browser):
    bare.write("score.sh", ITEMS)
    project = bare.start()
    project.judge(40, description="the good one " * 20)
    lost = project.judge(45, description="a loser", details={"params": {"layers": {"width": 8, "gated": True}}})
    project.judge(1, "echo 'KeyError: name' >&2; exit 1", description="broken", details={"parent_row": lost.id})
    data = ReportData(project.campaign())
    (saved := project.home / "page.html").write_text(data.html(data.rows()))
    with opened(browser, saved.as_uri(), viewport={"width": 390, "height": 844}, timezone_id="Asia/Kathmandu") as tab:
        first_screen = tab.locator("#summary")
        assert first_screen.bounding_box()["height"] < 700
        for part in ("20% better", "Kept 1 of 3", "the good one", "has cost", "ratchet finalize"):
            assert part in first_screen.inner_text()
        boxes = [
            tab.locator(f"#rows tr:has-text('good one') .{cell}").bounding_box() for cell in ("wide", "score", "gain")
        ]
        assert all(box["x"] + box["width"] <= 390 and box["y"] < 1500 for box in boxes)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390 and tab.is_visible("#lineages")

        for words, found in (("keyerror", 1), ("discard", 2)):
            tab.fill("#search", words)
            assert tab.locator("#rows tr").count() == found
        tab.click("#rows tr:has-text('a loser')")
        tab.reload()
        said = tab.inner_text("#detail")
        assert tab.input_value("#search") == "discard" and tab.is_visible("#detail") and "{'" not in said
        local = datetime.fromisoformat(lost.time).astimezone(ZoneInfo("Asia/Kathmandu"))
        for part in (
            "discard (no_gain)",
            f"ratchet restore {lost.id}",
            "layers.width",
            "0 won, 1 lost",
            f"{local:%I:%M}",
        ):
            assert part in said
        curves = "Chart.getChart(document.querySelector('.curve canvas')).data.datasets.map((set) => set.data[0].y)"
        assert tab.evaluate(curves) == [45, 40]


def test_ten_thousand_rows_are_all_drawn_in_either_theme(browser, tmp_path):
    (saved := tmp_path / "page.html").write_text(page("many", view(ledger(10_000), CONFIG), {}))
    with opened(browser, saved.as_uri(), color_scheme="dark") as tab:
        drawn = "Chart.getChart('progress').data.datasets.reduce((sum, set) => sum + set.data.length, 0)"
        assert tab.evaluate(drawn) == 10_000 and tab.locator("#rows tr").count() == 100
        dark = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        tab.emulate_media(color_scheme="light")
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != dark
        tab.fill("#search", "r4321")
        tab.click("#rows tr")
        assert "ratchet show r4321" in tab.inner_text("#detail")


def test_the_live_page_follows_the_campaign(project, browser):
    with serving(project) as server, opened(browser, server.url) as tab:
        tab.focus("#rows tr")
        project.judge(40, description="a later idea")
        tab.wait_for_selector("#rows tr:has-text('a later idea')")
        assert "baseline" in tab.evaluate("document.activeElement.innerText") and tab.inner_text("#state") == "● idle"
        with announcing(folder := project.campaign().folder):
            announce(
                folder, Activity("waiting", reason="The evaluator is down.", budgets=(LoopBudget("tokens", 1, 5),))
            )
            tab.wait_for_selector("#activity:has-text('The evaluator is down.'):has-text('4 of 5 tokens')")
            run = LiveRunFile(folder, RunRequest("t", Tier("full", "true"), 1))
            run.tick(5, Progress(curve=((1, 9), (2, 7))))
            tab.wait_for_selector("#running")
            assert tab.evaluate("Chart.getChart('running').data.datasets[0].data.map((point) => point.y)") == [9, 7]
        announce(folder, Activity("running"))
        tab.wait_for_selector("#state:has-text('killed')")
        tab.click("#rows tr:has-text('a later idea')")
        assert "+COST=40" in tab.inner_text("#detail pre >> nth=0")


def test_ui_answers_only_reads_that_are_meant_for_loopback(project):
    process = project.spawn("ui", "--json")
    try:
        address = json.loads(process.stdout.readline())["url"].split("/")[2]
        assert address.startswith("127.0.0.1:")

        def status(method, path, host=address):
            connection = http.client.HTTPConnection(address)
            connection.request(method, path, headers={"Host": host})
            return connection.getresponse().status

        assert status("GET", "/") == status("GET", "/view", "localhost:9000") == 200
        assert status("GET", "/", "localhost.example.invalid") == status("GET", "/view", "") == 403
        assert status("GET", "/../NOTES.md") == status("GET", "/rows/nothing") == 404
        assert status("POST", "/") == 501
        assert project.judge(40).decision == "keep"  # it holds no lock
    finally:
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert process.returncode == 0
