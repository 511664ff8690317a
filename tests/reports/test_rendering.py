"""The summary and the HTML page."""

import html.parser

from expecttest import assert_expected_inline

from tests.reports.results import STORED, finding, results, site
from torch_cann_ops.reports import page, summary
from torch_cann_ops.reports.findings import Site


def test_the_summary():
    counts = STORED | {finding(caller=site("train.py", 5), test="tests/test_moe.py::test_eval"): 1}
    accepted = {each for each in counts if each.engine == "host"}
    assert_expected_inline(
        summary.render(results(counts, 5210), accepted, strict=True),
        """\
torch_cann_ops: 99.4% of 5,238 calls would run on the AI Core of an Ascend910B4.
Others: 1 refused, 1 host, 4 AI CPU, 2 unknown, 20 transfer. 21 calls would wait.
Routes are predicted from CANN's source, not measured on a card.

refused  1 x aten::mm of float64 at an unknown line
         Why.
AI CPU   4 x aten::cumsum of int64 at model.py:41
         from train.py:5, in tests/test_moe.py::test_step[0] and 1 more
         x.float().cumsum(0)
waits    20 x aten::_local_scalar_dense of int64 at train.py:9
unknown  2 x npu::npu_rare of bfloat16 at model.py:41
host     1 x aten::fmax of float32 at lib/ops.py:7 (in the baseline)

--strict fails on 2 slow or refused findings, beyond the baseline.""",
    )


def test_a_share_is_never_rounded_up_to_all():
    assert summary.headline(results({finding(): 1}, 10**6)).startswith("99.9% of 1,000,001 calls")


def test_many_findings_fit_on_a_screen_with_the_worst_first():
    counts = {
        finding(site=site(line=n), advice=f"{n} word" * 20, test="t"): n for n in range(1, 200)
    }
    counts[finding("aten::mm", "refused")] = 1
    lines = summary.render(results(counts), (), strict=True).splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    shown = [line for line in lines if " x aten::" in line]
    assert shown[0].startswith("refused  1 x aten::mm")
    assert shown[1].startswith("AI CPU   199 x")
    assert lines[-3].startswith(f"... and {200 - len(shown)} more findings")


def test_many_findings_of_one_kind_do_not_hide_the_next():
    counts = {finding(site=site(line=n)): 9 for n in range(1, 100)}
    counts |= {finding(f"aten::wait{n}", "transfer", waits=True): n for n in range(1, 6)}
    lines = summary.render(results(counts), (), strict=False).splitlines()
    waits = [line.split()[3] for line in lines if line.startswith("waits")]
    assert waits == ["aten::wait5", "aten::wait4"]
    assert "AI CPU, 3 waits)" in lines[-1]


def test_a_models_uploads_come_after_other_waits():
    counts = {
        finding("aten::_to_copy", "transfer", waits=True): 300,
        finding("aten::nonzero", "ai_core", waits=True): 2,
    }
    text = summary.render(results(counts), (), strict=False)
    assert text.index("aten::nonzero") < text.index("aten::_to_copy")


def test_a_package_is_named_without_its_environment():
    found = finding(site=site(".venv/lib/python3.11/site-packages/pkg/m.py"), caller=site("a.py"))
    assert " at pkg/m.py:41, from a.py:41\n" in summary.render(results({found: 1}), (), False)


def test_a_terminal_is_given_no_control_characters():
    text = summary.render(results({finding(test="a\x1b[2Jb\udcff"): 1}), (), strict=False)
    assert r"in a\x1b[2Jb\udcff" in text


class Parsed(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_source_as_text_and_needs_no_other_file(tmp_path):
    markup = '</pre><img src="x"><script>$files</script>'
    lines = ["# coding: latin-1", "far = 0", "é = 1", "\f", f"x.cumsum(0)  # {markup}", "last = 2"]
    (tmp_path / "model.py").write_bytes("\r\n".join(lines).encode("latin-1"))
    line = Site(f"{markup}.py", 5, str(tmp_path / "model.py"))
    found = finding(markup, site=line, caller=line, test=markup, reason=markup, advice=markup)
    text = page.render(results(STORED | {found: 1}), ())
    parsed = Parsed(text)
    assert (parsed.tags.count("script"), parsed.tags.count("mark")) == (1, 1)
    assert not {"src", "href"} & parsed.attributes
    assert f"é = 1\n\n{lines[4]}\nlast = 2\n" in parsed.text
    assert "far = 0" not in parsed.text
    assert '<mark data-line="5">x.cumsum(0)' in text
    assert all(each.op in parsed.text for each in STORED)
