"""The page, driven in Chromium."""

import re
import shutil

import pytest
from support import require

pytestmark = pytest.mark.heavy

MARKUP = (
    "</script><script>window.ran = 1</script><!--<script><img src=dot.png onerror='window.ran = 1'>"
    "<a href='other.html'>link</a> &lt; $title `x"
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(chromium := shutil.which("chromium"), "there is no chromium on PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as browser:
        yield browser


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def visit(browser, expect):
    """Opens a report. It may make no request, and log no error."""
    tabs, trouble = [], []

    def visit(page, width=1280, **options):
        tabs.append(tab := browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options))
        tab.on("request", lambda request: request.url.startswith(page.path.as_uri()) or trouble.append(request.url))
        tab.on("pageerror", lambda error: trouble.append(error))
        tab.on("console", lambda message: trouble.append(message.text))
        tab.goto(page.path.as_uri())
        expect(tab.locator(".plot:not(:has(.main-svg))")).to_have_count(0, timeout=30_000)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert trouble == []


@pytest.fixture
def training(report, scored):
    def row(number):
        step, solved = number // 16, number % 3 == 0
        about = {"training_step": step, "group": number // 4, "data_source": "ab"[number // 8 % 2]}
        fault = {"step": "judge", "kind": "timeout", "message": "no verdict in 30 s"} if number == 37 else None
        return scored(
            {"code": float(solved), "judge": None if fault else number % 4 * 0.6},
            added={"code.detail": None if solved else "test 3: expected 5", "judge.reason": f"reason {number}."},
            fault=fault,
            prompt=f"question {number // 4}",
            completion=f"<think>private {number}</think>reply" + "!" * (number % 5),
            truncated=number % 7 == 0,
            **about,
        )

    return report([row(number) for number in range(96)])


def click_point(tab, title, index):
    point = (
        tab.locator(".card", has=tab.get_by_role("heading", name=title, exact=True)).first.locator(".point").nth(index)
    )
    point.scroll_into_view_if_needed()
    point.click(force=True)  # Plotly takes the click on a layer above the point


def test_from_a_finding_to_a_groups_replies_side_by_side(visit, expect, math_groups):
    tab = visit(math_groups[1])
    expect(tab.locator(".finding").first).to_be_in_viewport()
    tab.get_by_text("89 of 100 groups would be flat").click()
    expect(tab.locator("#tally")).to_have_text("89 groups")
    tab.locator(".entry").first.click()
    replies = tab.locator(".reply")
    expect(replies).to_have_count(8)
    first, second = replies.first.bounding_box(), replies.nth(1).bounding_box()
    assert first["y"] == second["y"] and first["x"] < second["x"]
    expect(replies.first.locator(".steps")).to_contain_text(re.compile("math1.*extracted420.*repetition−0"))
    tab.keyboard.press("ArrowRight")
    expect(tab.locator(".question")).not_to_contain_text("10.0000198")
    tab.keyboard.press("Escape")
    expect(tab.locator("dialog")).to_be_hidden()
    tab.get_by_role("link", name="Overview").click()
    tab.locator("section", has_text="False positives").get_by_role("link").first.click()
    expect(tab.locator(".entry")).to_have_count(math_groups[0]["labels"]["false_positives"])


def test_every_figure_leads_to_as_many_rows_as_it_says(visit, expect, training):
    tab = visit(training)
    links = tab.eval_on_selector_all(
        "#overview a", "links => links.map(a => [a.hash, a.closest('.bars') && a.children[2].textContent])"
    )
    assert len(links) > 40
    for address, number in links:
        tab.evaluate("hash => new Promise(done => { onhashchange = done; location.hash = hash + '&sort=' })", address)
        expect(tab.locator("#tally")).to_have_text(re.compile(f"^{number or '[1-9][0-9]*'} (row|group)"))
        tab.evaluate("new Promise(done => { onhashchange = done; location.hash = '' })")


def test_a_point_of_a_curve_leads_to_its_rows(visit, expect, training):
    tab = visit(training)
    titles = tab.locator("section", has_text="Over training").locator("h3").all_text_contents()
    assert {"Reward", "code", "judge", "Reward by data_source", "Length", "Truncation", "Faults"} <= set(titles)
    click_point(tab, "Reward", 3)
    expect(tab.locator("#chosen")).to_have_text("16 rowsTraining step: 3×")
    tab.go_back()
    click_point(tab, "Faults", 2)
    expect(tab.locator(".entry")).to_have_text([re.compile("line 38.*no verdict in 30 s")])
    tab.go_back()
    click_point(tab, "Advantage by length within a group", 0)
    expect(tab.locator("#chosen")).to_contain_text("Length in its group: shortest")


def test_a_long_curve_has_no_markers_and_still_leads_to_rows(visit, expect, report, scored):
    tab = visit(report([scored({"solved": 1}, training_step=step) for step in range(101)]))
    tab.locator(".plot .nsewdrag").first.click()
    expect(tab.locator("#chosen")).to_have_text("1 rowTraining step: 50×")


def test_filters_search_and_folded_thinking(visit, expect, training):
    tab = visit(training)
    tab.get_by_role("link", name="Rows", exact=True).click()
    tab.get_by_label("Add a filter").select_option(label="wrong")
    expect(tab.locator("#tally")).to_have_text("64 rows")
    tab.get_by_label("Search").fill("REASON 7.")
    expect(tab.locator(".entry")).to_have_count(1)
    tab.locator(".entry").click()
    reply = tab.locator(".reply.selected")
    expect(reply).to_contain_text("test 3: expected 5")
    expect(reply.locator(".reply-text")).to_have_text("reply!!")
    expect(reply.get_by_text("private 7")).to_be_hidden()
    reply.get_by_text("Thinking").click()
    expect(reply.get_by_text("private 7")).to_be_visible()
    tab.get_by_label("Close").click()
    tab.get_by_label("Search").fill("")
    tab.locator(".chip").click()
    tab.get_by_label("Order").select_option("Highest reward")
    expect(tab.locator(".entry b").first).to_have_text("2.8")
    expect(tab.locator("#tally")).to_have_text("96 rows")


def test_markup_stays_text_wherever_it_is(visit, expect, report, scored):
    step = "<b>bold<a href='x'>step"
    texts = {"prompt": MARKUP, "completion": MARKUP, "answer": MARKUP, MARKUP: MARKUP + "\ud800\0"}
    fault = {"step": step, "kind": MARKUP, "message": MARKUP}
    rows = [
        scored({step: n % 2, "__proto__": n}, added={f"{step}.why": MARKUP}, fault=fault if n == 5 else None, **texts)
        for n in range(8)
    ]
    rows = [{"training_step": n // 4, "data_source": [MARKUP, "<i>b</i>"][n % 2]} | row for n, row in enumerate(rows)]
    tab = visit(report(rows))
    tab.locator(".card", has_text="Reward by data_source").locator(".point").last.hover(force=True)
    expect(tab.locator(".hovertext")).to_contain_text("<i>b</i>")
    tab.get_by_role("link", name="Groups", exact=True).click()
    tab.locator(".entry").last.click()
    assert tab.locator(".reply-text").first.text_content() == MARKUP
    assert tab.evaluate("window.ran") is None
    assert tab.locator("img, svg a, a:not([href^='#'])").count() == 0
    assert tab.locator("body script").count() == 4


def test_a_sample_says_that_it_is_one(visit, expect, report, scored):
    tab = visit(report([scored({"solved": row % 2}) for row in range(20_000)]))
    expect(tab.get_by_text("Figures cover all 20,000 rows, and the rows shown are a sample of 8,000")).to_be_visible()
    tab.locator(".tiles").get_by_text("Right").click()
    expect(tab.locator("#tally")).to_have_text(re.compile("A sample of [0-9,]+ of 10,000 rows"))
    tab.get_by_text("Show more").click()
    expect(tab.locator(".entry")).to_have_count(200)


@pytest.mark.parametrize(
    "row", [{"reward": None}, {"prompt": "p", "training_step": 1, "reward": None, "a": 1, "fault": None}]
)
def test_the_least_data_still_gives_a_page(visit, expect, report, row):
    tab = visit(report([row, row]))
    assert not re.search("NaN|undefined|null", tab.locator("#overview").inner_text())
    tab.get_by_role("link", name="Rows", exact=True).click()
    tab.locator(".entry").first.click()
    expect(tab.locator(".reply").first).to_be_visible()


def test_light_dark_and_a_narrow_window(visit, expect, training):
    tab = visit(training, width=360, color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(15, 16, 20)")
    tab.get_by_label("Switch between light and dark").click()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")
    for link, shown in [(".level", "#overview"), (".entry", "#list"), (".reply-head", ".dialog-body")]:
        expect(tab.locator(shown)).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert tab.locator(shown).evaluate("element => element.scrollWidth <= element.clientWidth")
        tab.locator(link).first.click()
