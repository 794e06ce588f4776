import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from report import records

import estimable
from estimable.report.page.html import fragment
from estimable.report.text.check_document import document
from estimable.report.text.description import describe

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MODELS = sorted((Path(__file__).parents[1] / "models").glob("*.toml"))
WIDTHS = (1280, 360)
# The page has no script, so a second page holds it in frames and measures it.
MEASURE = """
<script>
onload = () => {
  const measures = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    answer: page.querySelector(".answer strong").textContent,
    answerBottom: page.querySelector(".answer").getBoundingClientRect().bottom,
    sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: [...page.querySelectorAll(".wide")].some(e => e.scrollWidth > e.clientWidth),
    images: [...page.images].map(image => image.naturalWidth > 0),
    stacked: [...page.querySelectorAll("mfrac")].map(({children: [above, below]}) =>
      above.getBoundingClientRect().bottom <= below.getBoundingClientRect().top),
    outside: [...page.querySelectorAll("script, [src], [href]")]
      .filter(e => !(e.src || e.href || "").startsWith("data:")).length,
  }));
  document.body.textContent = JSON.stringify(measures);
};
</script>
"""


def whole(report):
    return fragment("Title", document(report.result, []))


def test_the_methods_give_settings_versions_and_sources():
    page = whole(records.build())
    for expected in ("T = 4, 12 and 50", "K = 60", "seed 0", "jax 0.10.1", "Hanebeck and C. Czado"):
        assert expected in page
    assert "decision rule were followed" not in page
    assert "decision rule were followed" in whole(records.build(paper=True))
    assert "No estimator was run" in whole(records.build(estimators=()))


def test_a_model_from_functions_has_no_equations():
    page = whole(records.build(model={"equations": None}))
    assert "<math" not in page
    assert "Python functions" in page


def test_every_example_model_is_typeset():
    assert MODELS
    for path in MODELS:
        model = estimable.load(path).to_dict()
        lines = [line for line in model["equations"].split("\n") if line.partition("#")[0].strip()]
        assert fragment("", list(describe(model))).count("<math ") == len(lines), path.name


def test_titles_and_names_stay_text():
    page = records.oddly_named()._repr_html_()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert html.escape(records.ODD_NAME) in page
    assert not re.search("<script|<i>|\x1b|\u202e", page)


def test_a_notebook_keeps_its_own_styles():
    styles = re.search("<style>(.*)</style>", records.build()._repr_html_(), re.DOTALL)[1]
    rules = re.findall(r"^\s*([^@\n{]+)\{", styles, re.MULTILINE)
    assert rules
    assert all(s.strip().startswith(".estimable") for rule in rules for s in rule.split(","))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_pages_in_a_browser_wide_and_narrow(tmp_path):
    title = {"title": "A_title_with_no_space_" * 6}
    reports = [
        records.build({"a_long_name_" * 4: 0.8}, model=title),
        records.twinned(estimators=(), profiles={}),
        records.unobservable(profiles={}),
    ]
    frames = ""
    for report in reports:
        report.save(tmp_path / report.verdict)
        page = html.escape((tmp_path / report.verdict / "report.html").read_text("utf-8"))
        frames += "".join(f'<iframe width={w} height=700 srcdoc="{page}"></iframe>' for w in WIDTHS)
    (tmp_path / "frames.html").write_text(f"<meta charset=utf-8>{MEASURE}{frames}", "utf-8")
    options = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
    options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")
    command = [CHROMIUM, *options, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    measures = json.loads(re.search("<body>(.*)</body>", dom)[1])
    cases = [(report, width) for report in reports for width in WIDTHS]
    for (report, width), seen in zip(cases, measures, strict=True):
        assert seen["answer"] == f"{report.verdict} at T = 50"
        assert seen["answerBottom"] < 700
        assert seen["sideways"] == 0
        assert width == min(WIDTHS) or not seen["scrolling"]
        assert seen["images"] == [True] * len(list((tmp_path / report.verdict).glob("*.png")))
        assert len(seen["images"]) >= 3
        assert seen["stacked"] == [True]
        assert seen["outside"] == 0
