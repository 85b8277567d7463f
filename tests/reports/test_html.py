"""The reports as a reader sees them in Chromium."""

import os
import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from rnnparity.harness import compare
from rnnparity.harness.commands.impact.cells.study import study
from rnnparity.harness.settings import Settings
from rnnparity.reports.html.page import to_html
from rnnparity.reports.html.scales import BOTTOM, LEFT, RIGHT, TOP
from rnnparity.reports.impact.models import Cost
from rnnparity.reports.impact.scores import Difference, Scoring
from rnnparity.reports.matrix import Matrix, Square
from rnnparity.reports.result import FORMAT, Comparison, Fault, SideInfo

pytestmark = pytest.mark.xdist_group("browser")
SCREEN = {"width": 1280, "height": 720}
HOSTILE = "<img src=x onerror=alert(1)></title></style>\"'&amp; {{ 7*7 }}"


def tanh_rnn(x, w_ih, w_hh, b_ih, b_hh, h0, lengths):
    """Right, but for holding its last output through the padding."""
    h, y = h0, []
    for t, row in enumerate(x):
        h = np.where((t < lengths)[:, None], np.tanh(row @ w_ih.T + b_ih + h @ w_hh.T + b_hh), h)
        y.append(h)
    return np.stack(y), h


@pytest.fixture(scope="module")
def records():
    name = SideInfo(name="a/very/long/" + "path_" * 40 + ".py:f")
    found = {
        "different": compare(tanh_rnn, cell="rnn-tanh", cases=10),
        "equivalent": compare("cudnn-model", cases=10),
        "error": Comparison(format=FORMAT, verdict="error", sides=[name, name], error="torch is not installed."),
        "impact": study("reference", "cudnn-model:feed=batch-major", Settings(pins={"steps": 5}), updates=30),
    }
    (different,), sides = found["different"].sections, [SideInfo(name=f"side:path={n}") for n in range(25)]
    squares = [
        Square(side=side.name, cell=section.cell, dtype=section.dtype, status="equivalent", section=section)
        for side in sides
        for section in found["equivalent"].sections
    ]
    squares[2] = replace(squares[2], status="different", section=different)
    squares[6] = replace(squares[6], status="known", section=different)
    squares[8] = replace(squares[8], status="gone", message="The baseline lists gate-order.")
    squares[9] = replace(squares[9], status="error", section=None, message="There is no GPU.")
    del squares[-2]
    matrix = Matrix(format=FORMAT, verdict="different", seed=0, cases_run=800, sides=sides, squares=squares)
    return found | {"matrix": matrix}


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert found, "These tests need Chromium: run `make system`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, chromium_sandbox=os.getuid() != 0)


@pytest.fixture
def view(browser, tmp_path):
    """Opens a record's page offline, and fails the test on any request, console message or dialog."""
    page, path, events = (
        browser.new_page(viewport=SCREEN, offline=True),
        tmp_path / "r.html",
        [],
    )
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))

    def show(record):
        path.write_text(to_html(record), encoding="utf-8")
        assert path.stat().st_size < 2_000_000
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == []


def on_first_screen(within, text):
    box = within.get_by_text(text).first.bounding_box()
    return 0 <= box["y"] <= SCREEN["height"] - box["height"]


def test_the_first_screen_has_the_verdict_the_cause_and_the_fix(view, records):
    result = records["different"]
    page, (cause,) = view(result), result.causes
    assert page.inner_text("h1").startswith("DIFFERENT")
    assert cause.id == "padding-output"
    assert all(on_first_screen(page, text) for text in (cause.id, cause.summary, cause.fix))


def test_the_evidence_follows(view, records):
    result = records["different"]
    page, (section,) = view(result), result.sections
    assert page.inner_text(".command") == result.smallest_case.replay
    assert page.locator(".tensors td:first-child").all_inner_texts() == ["y", "h"]
    assert page.locator(".tensors .over td:first-child").all_inner_texts() == ["y"]
    found = [float(value) for value in page.inner_text(".values .over td:nth-child(2)").split(",")]
    assert found == pytest.approx(result.smallest_case.outputs["y"][0], rel=1e-6)
    for text in (result.smallest_case.finding, ", ".join(section.not_covered), f"numpy {np.__version__}"):
        assert text in page.inner_text("main")


def test_a_padding_fault_has_the_shape_of_the_padding(view, records):
    picture = records["different"].sections[0].picture
    steps, batch = np.shape(picture.gaps)
    middles = [
        (LEFT + (t + 0.5) / steps * (RIGHT - LEFT), TOP + (b + 0.5) / batch * (BOTTOM - TOP))
        for t, b in np.ndindex(steps, batch)
    ]
    page = view(records["different"])
    page.locator(".heat").scroll_into_view_if_needed()
    painted = page.locator(".heat svg").evaluate(
        """(svg, middles) => middles.map(([x, y]) => {
            const at = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
            return document.elementsFromPoint(at.x, at.y).map(e => e.getAttribute("class")).join(" ");
        })""",
        middles,
    )
    padded = [t >= picture.lengths[b] for t, b in np.ndindex(steps, batch)]
    assert any(padded)
    assert ["padding" in classes for classes in painted] == padded
    assert [int(re.search(r"level(\d)", classes)[1]) > 1 for classes in painted] == padded


@pytest.mark.parametrize(("kind", "above"), [("different", True), ("equivalent", False)])
def test_the_gap_rises_above_the_envelope_only_where_sides_differ(view, records, kind, above):
    chart = view(records[kind]).locator("figure", has_text="Gap over time").first
    area, _, gap = (line.bounding_box()["y"] for line in chart.locator("polyline").all())
    assert (gap < area) == above


def test_a_gap_that_is_no_number_is_drawn_at_infinity(view, records):
    (section,) = records["different"].sections
    picture = replace(section.picture, gap_by_step=[1e30] * len(section.picture.gaps))
    page = view(replace(records["different"], sections=[replace(section, picture=picture)]))
    chart = page.locator("figure", has_text="Gap over time")
    assert chart.get_by_text("∞").get_attribute("y") == f"{TOP:.1f}"
    assert {point.split(",")[1] for point in chart.locator(".unfixed").first.get_attribute("points").split()} == {"10"}


def test_an_output_without_steps_is_drawn_by_sequence_and_called_an_output(view, records):
    (section,) = records["different"].sections
    picture = replace(section.picture, tensor="88", gaps=[[0.3, 900.0, 4e4]], lengths=[])
    tensors = [replace(section.tensors[0], name="88")]
    section = replace(section, cell="model", picture=picture, tensors=tensors)
    page = view(replace(records["different"], sections=[section]))
    assert page.locator("figcaption").all_inner_texts() == ['Gap in output "88" for each sequence']
    assert (page.locator(".dot.baseline").count(), page.locator(".dot.unfixed").count()) == (1, 2)
    assert 'cases in float32 judged, on output "88".' in page.inner_text("body")
    single = replace(section, picture=replace(picture, gaps=[[900.0]]))
    assert view(replace(records["different"], sections=[single])).locator("figure").count() == 0


def test_an_inconclusive_run_leads_with_its_notes_and_counts_only_what_was_judged(view, records):
    section = replace(records["equivalent"].sections[0], cases_run=10, agreed=1, chaotic=9, notes=["Too few count."])
    page = view(replace(records["equivalent"], verdict="inconclusive", sections=[section]))
    assert on_first_screen(page, "Too few count.")
    assert "1 of 10 cases of lstm in float32 judged, on y, h, c" in page.inner_text("main")


def test_each_cell_is_listed_and_links_to_its_evidence(view, records):
    page = view(records["equivalent"])
    assert page.locator(".overview a").all_inner_texts() == ["lstm", "gru", "rnn-tanh", "rnn-relu"]
    page.get_by_role("link", name="gru").click()
    assert page.inner_text(":target h2") == "gru EQUIVALENT"


def test_an_error_shows_its_reason(view, records):
    assert on_first_screen(view(records["error"]), "torch is not installed.")


def test_impact_shows_the_aucs_and_their_curves(view, records):
    impact = records["impact"]
    page, (baseline, retrained, served, *fixed) = view(impact), impact.runs
    assert f"AUC falls from {baseline.auc:.3f} to {retrained.auc:.3f}" in page.inner_text("h1")
    assert all(on_first_screen(page, text) for text in ("synthetic", "CPU model", impact.fixes[0].text))
    shown = [baseline, retrained, fixed[0], served, fixed[1]]
    assert page.locator("[data-label=AUC]").all_inner_texts() == [
        f"{run.auc:.3f} {run.low:.3f} to {run.high:.3f}" for run in shown
    ]
    dots = [dot.bounding_box()["x"] for dot in page.locator(".interval circle").all()]
    assert np.corrcoef(dots, [run.auc for run in shown])[0, 1] > 0.999
    for title, curves in (("ROC curves", 4), ("Learning curves", 3)):
        assert page.locator("figure", has_text=title).locator("polyline:not(.guide)").count() == curves


def test_each_square_of_a_matrix_opens_its_details(view, records):
    page = view(records["matrix"])
    rows = page.locator(".matrix tbody tr")
    assert rows.last.locator("td").all_inner_texts() == ["✓\nequivalent", "✓\nequivalent", "", "✓\nequivalent"]
    assert page.locator(".square:visible .badge").all_inner_texts() == ["DIFFERENT", "GONE", "ERROR"]
    assert page.get_by_text("There is no GPU.").is_visible()
    assert page.locator(".heat").count() == 98
    rows.nth(1).get_by_role("link", name="padding-output").click()
    assert page.inner_text(":target h2").startswith("side:path=1 · rnn-tanh float32 KNOWN")
    assert on_first_screen(page.locator(":target"), records["different"].causes[0].fix)
    page.locator(":target").get_by_role("link", name="Back to the grid").click()
    assert page.locator(".square:visible").count() == 3


@pytest.mark.parametrize("kind", ["different", "equivalent", "error", "impact", "matrix"])
def test_nothing_spills_off_a_phone(view, records, kind):
    page = view(records[kind])
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_on_a_phone_each_figure_keeps_its_heading_and_no_name_is_broken(view):
    sides = [SideInfo(name=name, device="cpu", versions={"onnxruntime": "1.32.0"}) for name in ("original.onnx", "b")]
    scoring = Scoring(name="original.onnx", metric="auc", value=0.9, low=0.8, high=1.0)
    runs = [scoring, replace(scoring, difference=Difference(value=-0.1, low=-0.2, high=0.0), flipped=0.25)]
    empty = {"output": "y", "flip_rule": "", "moved": [], "repaired": [], "notes": []}
    comparison = Comparison(format=FORMAT, verdict="different", sides=sides)
    page = view(
        Cost(format=1, sides=sides, seed=0, data="d", examples=8, batch=8, runs=runs, comparison=comparison, **empty)
    )
    page.set_viewport_size({"width": 340, "height": 700})
    heights = page.locator(".runs tbody th, .runs td:visible, .sides td:visible").evaluate_all(
        "all => all.map(one => one.offsetHeight)"
    )
    assert max(heights) < 2 * min(heights)
    assert "flipped" in page.locator("td", has_text="25.0%").evaluate(
        "one => getComputedStyle(one, '::before').content"
    )


def luminance(colour):
    channels = np.array(re.findall(r"[\d.]+", colour)[:3], float) / (255 if colour.startswith("rgb") else 1)
    return np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ (
        0.2126,
        0.7152,
        0.0722,
    )


@pytest.mark.parametrize(
    ("media", "scheme", "dark"), [("screen", "light", 0), ("screen", "dark", 1), ("print", "dark", 0)]
)
def test_all_text_is_readable_in_light_dark_and_print(view, records, media, scheme, dark):
    for record in records.values():
        page = view(record)
        page.emulate_media(media=media, color_scheme=scheme)
        pairs = page.evaluate(
            """() => [...document.querySelectorAll("body, main *")]
            .filter(e => e.textContent && e.checkVisibility()).map(e => {
                let behind = e;
                while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)") behind = behind.parentElement;
                const style = getComputedStyle(e);
                return [e.tagName == "text" ? style.fill : style.color, getComputedStyle(behind).backgroundColor];
            })"""
        )
        assert (luminance(pairs[0][1]) < 0.5) == dark
        for pair in set(map(tuple, pairs)):
            low, high = sorted(map(luminance, pair))
            assert (high + 0.05) / (low + 0.05) >= 4.5, pair


def test_text_from_users_stays_text(view, records):
    result, impact, name = records["different"], records["impact"], HOSTILE + "\x1b[2J\u202e\udcff"
    sides = [SideInfo(name=name, device=name, versions={name: name})] * 2
    section = replace(
        result.sections[0],
        name=name,
        faults=[Fault(side=name, case=name, message=name)],
        picture=replace(result.sections[0].picture, tensor=name),
        smallest_case=replace(result.smallest_case, replay=name),
        notes=[name],
    )
    result = replace(result, sides=sides, sections=[section] * 2, causes=[replace(result.causes[0], side=name)])
    impact = replace(impact, sides=sides, comparison=result, data=replace(impact.data, name=name, synthetic=False))
    square = Square(side=name, cell=name, dtype=name, status="error", message=name, section=section)
    for record in (result, impact, replace(records["matrix"], sides=sides, squares=[square])):
        page = view(record)
        assert page.locator("img").count() == 0
        assert HOSTILE + r"\x1b[2J\u202e\udcff" in page.inner_text("main")
        assert not {"\x1b", "\u202e"} & set(page.content())


def test_a_huge_result_stays_small_and_keeps_the_evidence_of_what_differs(view, records):
    (different,), agreeing = records["different"].sections, records["equivalent"].sections[0]
    noise = (10 ** np.random.RandomState(0).uniform(-1, 7, (300, 65))).tolist()
    picture = replace(different.picture, gaps=noise)
    sections = [replace(different, picture=picture), *[replace(agreeing, picture=picture)] * 50]
    page = view(replace(records["different"], sections=sections))
    assert page.locator(".heat").count() == 1
    assert "the worst of 3 steps" in page.inner_text(".heat")
    assert "left out" in page.inner_text("#section2")


def test_a_large_gap_has_several_colours_and_the_page_reads_in_order():
    from rnnparity.reports.html.heat import heat_map

    result = compare("cudnn-model:feed=batch-major", cell="gru", cases=10)
    assert len([level for level in heat_map(result.sections[0].picture, 8).bands if level > 1]) >= 3
    page = to_html(result)
    assert page.index("Fix:") < page.index("accounted for") < page.index("how far rounding") < page.index("<figure")
