from html.parser import HTMLParser

import pytest

import minibugs

MODEL = "model { # <script>$title</script>\n for (i in 1:2) { w[i] ~ dcat(p[]) }  x ~ dt(0, 1, 9) }"
DATA = {"p": [1, 1], "w": ["<b>", None], "<i>": 1}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_notebooks_show_users_text_as_text():
    result = Page(minibugs.run(MODEL, DATA, draws=8)._repr_html_())
    check = Page(minibugs.check(MODEL, DATA)._repr_html_())
    assert "table" in result.tags and "warning: " in result.text
    for page in (result, check):
        assert "<b>" in page.text and "<i>" in page.text and not page.tags & {"b", "i"}


def test_the_report_is_self_contained_and_says_what_is_wrong(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "a&amp;b.bug").write_text(MODEL)
    minibugs.run(tmp_path / "a&amp;b.bug", DATA, draws=8).write_report(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert MODEL in page.text and "a&amp;b.bug" in page.text and not page.tags & {"b", "script"}
    assert "should not be trusted" in page.text and "R-hat compares" in page.text
    assert len(page.sources) >= 4 and all(each.startswith("data:") for each in page.sources)


def test_the_report_of_an_exact_run(command, tmp_path):
    pytest.importorskip("matplotlib")
    assert command("run pin.bug --report out.html")[0] == 0
    text = Page((tmp_path / "out.html").read_text(encoding="utf-8")).text
    assert "Beta(8, 5)" in text and "no sampling error" in text and "R-hat" not in text
