"""What the views say, read from their HTML."""

import json
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import congrue
from congrue.engine.explanation.timeline import Timeline
from congrue.engine.verification.verdicts import Counterexample, Datum
from congrue.views import explorer
from congrue.views.diffs import compare
from congrue.views.markup import highlighted
from congrue.views.verdicts import counterexample_view, verdict_view
from programs import integer_dag
from support import congrue as command
from support.views import HOSTILE, PROGRAM, RULES, explored

pytestmark = pytest.mark.usefixtures("brief_verification")


class Page(HTMLParser):
    """Each element as its tag, its attributes, and the text up to the next tag."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        self.text += data
        if self.elements:
            self.elements[-1]["text"] += data

    def having(self, name, tag=None):
        found = (each for each in self.elements if f"cg-{name}" in each.get("class", "").split())
        return [each["text"] for each in found if tag in (None, each["tag"])]

    def all(self, tag):
        return [each for each in self.elements if each["tag"] == tag]


def graphs_of(view):
    return json.loads(Page(view).all("script")[0]["text"])["graphs"]


@pytest.mark.parametrize("text", [PROGRAM, RULES, '"a<b" // <i>&amp;</i> @"x\\"</b>" tensor<4xcomplex<f32>> $x$'])
def test_highlighting_changes_no_text(text):
    page = Page(highlighted(text))
    assert page.text == text
    assert {each["tag"] for each in page.elements} == {"span"}


def test_renumbering_is_no_change_but_another_operand_is():
    before = ["%0 = a %arg0", "%1 = b %0", "%2 = c %1", "%3 = d %2", "return %3"]
    after = ["%0 = a %arg0", "%1 = c %0", "%2 = d %1", "return %2"]
    rows = list(compare(before, after))
    assert [row.is_same for row in rows] == [True, False, False, True, True]
    assert rows[1].new is None and rows[2].is_paired
    assert [line.text[line.marked[0] :] for line in rows[2][:2]] == ["%1", "%0"]


def test_a_result_shows_its_changes_costs_and_rules():
    result = explored()
    page = Page(result._repr_html_())
    assert (len(page.having("removed", "td")), len(page.having("added", "td"))) == (6, 2)  # two cells a line
    assert f"{result.before.cost:.0f} → {result.after.cost:.0f}" in page.text
    assert page.having("name")[:2] == ["associate", "cancel"]
    assert not page.all("script")


def test_generic_input_is_shown_in_the_usual_syntax():
    generic = congrue.optimize(PROGRAM, default_rules=False, generic=True).text
    assert "arith.xori %arg0, %arg1 : i32" in Page(congrue.optimize(generic)._repr_html_()).text


def counterexample(shape, source, target, **place):
    data = ([Datum("result 0", "T", shape, devices)] for devices in (source, target))
    return Page(counterexample_view(Counterexample("f", "value", "", [], *data, result=0, **place)))


def test_a_heat_map_is_cut_around_the_failing_element():
    source = [[[100 * i + j for j in range(50)] for i in range(40)]]
    target = json.loads(json.dumps(source).replace("3147", '"poison"'))
    page = counterexample((40, 50), source, target, position=(31, 47))
    assert page.having("witness") == ["3147", "poison"]
    assert len(page.all("td")) == 2 * 100 + 3
    assert len({each.get("style") for each in page.all("td")}) > 5


def test_devices_are_laid_out_as_their_grid():
    page = counterexample((), [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 9], device=5, grid=(3, 2))
    assert page.having("quiet")[:6] == [f"device {2 * i + j} ({i}, {j})" for i in range(3) for j in range(2)]
    assert page.having("witness") == ["", "5", "", "9"]


def test_undefined_behaviour_and_empty_tensors_are_shown():
    source = "func.func @f(%x: tensor<0xi8>, %y: i8) -> i8 { return %y : i8 }"
    target = source.replace("return %y", "%z = arith.divui %y, %y : i8  return %z")
    page = Page(verdict_view(congrue.check(source, target)))
    assert page.having("bad") == ["refuted", "undefined"]
    assert "[] of shape 0" in page.text


def test_the_timeline_agrees_with_stopping_early():
    result = explored()
    timeline = Timeline(result.report.history[0])
    assert len(timeline.sizes) > 2
    for iteration in (0, 1, 2):
        stopped = Timeline(result.again(max_iterations=iteration).report.history[0])
        assert stopped.sizes == timeline.sizes[: iteration + 1]
        assert stopped.costs[iteration] == timeline.costs[iteration]
    assert (timeline.costs[0], min(timeline.costs.values())) == (result.before.cost, result.after.cost)


def test_every_new_node_has_its_rule_and_the_output_is_marked():
    result = explored()
    graph = graphs_of(result.explore().view())[0]
    assert {graph["words"][rule] for _, _, rule, _, born, *_ in graph["nodes"] if born} == {"associate", "congruence"}
    assert {graph["words"][rule] for _, _, rule, _, born, *_ in graph["nodes"] if not born} == {""}
    extracted = sorted(graph["captions"][node[1]][0] for node in graph["nodes"] if node[5])
    assert extracted == ["%arg1", "%arg2", "muli", "xori"]
    assert set(result.report.history[0].builder.seconds) == {"associate", "cancel"}


def test_the_static_picture_is_an_image_with_the_ops_in_it():
    (image,) = Page(explored().explore().view()).all("img")
    picture = ElementTree.fromstring(b64decode(image["src"].partition(",")[2]))
    assert {"xori", "associate", "%arg0"} <= {each.text for each in picture.iter()}


def test_a_page_holds_the_part_of_a_huge_graph_around_the_focus(monkeypatch):
    monkeypatch.setattr(explorer, "MOST_NODES", 1000)
    result = congrue.optimize(integer_dag(4000, 0), default_rules=False, explain=True)
    (graph,) = graphs_of(result.explore("#3000").view())
    assert graph["centre"] == 3000 and 3000 in [node[0] for node in graph["nodes"]]
    assert len(graph["nodes"]) <= 1000 < graph["sizes"][-1][0]
    with pytest.raises(congrue.CongrueError, match="no node matches 'cosine'"):
        result.explore("cosine")


@pytest.mark.parametrize("text", ["", "func.func @f() { return }", "func.func private @g(i32)"])
def test_a_program_without_values_has_a_report(text, tmp_path):
    congrue.optimize(text).save_report(tmp_path / "report.html")
    assert "there is no e-graph" in (tmp_path / "report.html").read_text()


def test_the_command_writes_a_page_that_names_no_other_file(tmp_path):
    report = tmp_path / "report.html"
    done = command("opt", "--report", report, "--check", "--why-not", "neutral_element", stdin=PROGRAM)
    assert done.returncode == 0 and done.stdout == congrue.optimize(PROGRAM).text
    page = Page(report.read_text())
    assert [each["text"] for each in page.all("h2")][:5] == ["Check", "Why not", "Changes", "E-graph", "Steps"]
    addresses = [each[key] for each in page.elements for key in ("src", "href") if key in each]
    assert addresses and all(re.match("data:|#", address) for address in addresses)
    assert len(page.all("script")) == 2 and HOSTILE in page.text


def test_a_report_never_takes_the_place_of_the_input(tmp_path):
    (path := tmp_path / "f.mlir").write_text(PROGRAM)
    done = command("opt", path, "--report", path)
    assert (done.returncode, path.read_text()) == (2, PROGRAM)
    done = command("opt", path, "--report", tmp_path / "absent" / "r.html")
    assert (done.returncode, done.stdout) == (2, "") and "cannot write it" in done.stderr


def test_a_failed_check_still_leaves_its_report(tmp_path):
    (rules := tmp_path / "wrong.rules").write_text("rule wrong: arith.muli(x, y) => x")
    done = command("opt", "--rules", rules, "--trust-rules", "--check", "--report", tmp_path / "r.html", stdin=PROGRAM)
    assert (done.returncode, done.stdout) == (1, "")
    page = Page((tmp_path / "r.html").read_text())
    assert page.having("bad") == ["refuted"] and "wrong" in page.having("name")
