"""The HTML report and the model card."""

import base64
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.cli.main import main
from rlmodel_studio.workflows.library.report_parts import HEIGHT, setting_text
from tests.cases import ALL, case
from tests.catalog.runs import GRIDS, write_trial

HOSTILE = '<script>alert(1)</script> {{ 7*7 }} [a](http://x.y) ![i](x) **b** `c` | &amp; "q" _u_ \\'


class Page(HTMLParser):
    """A page's tags, its text, and the cells of each row of its tables."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.rows, self._is_in_cell = [], "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._is_in_cell:
            self.rows[-1][-1] += data

    def attributes(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def report(path, out, **options):
    return Page(studio.report(path, out, force=True, **options).read_text("utf-8"))


def rendered(card):
    metadata, body = card.read_text("utf-8").removeprefix("---\n").split("\n---\n", 1)
    return yaml.safe_load(metadata), Page(MarkdownIt("commonmark").enable("table").render(body))


@pytest.mark.slow
def test_a_models_report_is_whole_by_itself(tmp_path):
    import av

    checkpoint = sorted(GRIDS["1.13"].glob("*/checkpoint_*"))[1]
    page = report(checkpoint, tmp_path / "report.html", episodes=3)
    played = studio.evaluate(checkpoint, episodes=3)
    assert ["CartPole-v1", f"{played.mean:.5g}"] in [row[:2] for row in page.rows]
    assert ["lr", "0.005", "5e-05"] in page.rows and "gamma" not in [row[0] for row in page.rows]
    assert "Health" in page.text and "_logits" in page.text and str(GRIDS["1.13"].parent) not in page.text

    rows = map(json.loads, (checkpoint.parent / "result.json").read_text().splitlines())
    returns = [row["episode_reward_mean"] for row in rows]
    points = [point.split(",") for point in page.attributes("polyline")[0]["points"].split()]
    assert np.corrcoef(returns, [HEIGHT - float(y) for _, y in points])[0, 1] > 0.99999
    assert [page.attributes("circle")[0][key] for key in ("cx", "cy")] == points[5]

    [source] = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    with av.open(io.BytesIO(base64.b64decode(source.removeprefix("data:video/mp4;base64,")))) as video:
        assert len(list(video.decode(video=0))) == played.lengths[0]


def test_an_experiments_report_has_each_trial_and_its_best_checkpoint(tmp_path):
    page = report(GRIDS["1.13"], tmp_path / "report.html", episodes=0)
    assert [row[2:4] for row in page.rows[:3]] == [["lr", "Iterations"], ["0.005", "9"], ["0.0002", "9"]]
    assert "the best by logged return" in page.text and "checkpoint_000009" in page.text
    assert not page.attributes("video") and not library.list()


def test_what_cannot_be_had_is_named(tmp_path):
    [path] = write_trial(tmp_path / "a", [float("nan")])
    assert "No evaluation: this checkpoint does not store" in report(path, tmp_path / "report.html").text
    logs_only = Path(__file__).parents[1] / "faults" / "checkpoint-logs-only"
    assert "No model is shown" in report(logs_only, tmp_path / "report.html").text
    with pytest.raises(StudioError):
        report(GRIDS["1.13"], tmp_path / "report.html", env="NoSuch-v0")


def test_users_text_stays_text(tmp_path):
    write_trial(tmp_path / "runs" / "<img src=x>", [1, 2], env_config={"<i>": HOSTILE})
    path = write_trial(tmp_path / "runs" / "b", [1, 3], env_config={"<i>": "other"})[1]
    library.label(path, name=HOSTILE, tags=HOSTILE, note=f"# {HOSTILE}\n\n---\n\n1. {HOSTILE}")
    html = report(tmp_path / "runs", tmp_path / "report.html")
    metadata, card = rendered(studio.report(path, tmp_path / "README.md"))
    for page in (html, card):
        assert not {"script", "img", "a", "i", "strong", "em", "ol"} & {tag for tag, _ in page.tags}
        assert f"# {HOSTILE}" in page.text and f"1. {HOSTILE}" in page.text
    assert HOSTILE in metadata["tags"] and card.text.startswith(HOSTILE) and "<img src=x>" in html.text


def test_a_model_card_has_the_hubs_metadata(tmp_path):
    checkpoint = min(GRIDS["1.13"].glob("*/checkpoint_*"))
    played = studio.evaluate(checkpoint, episodes=2, seed=5)
    metadata, _ = rendered(studio.report(checkpoint, tmp_path / "README.md"))
    assert metadata["pipeline_tag"] == "reinforcement-learning" and "CartPole-v1" in metadata["tags"]
    [result] = metadata["model-index"][0]["results"]
    assert result["dataset"]["type"] == "CartPole-v1"
    assert result["metrics"][0]["value"] == f"{played.mean:.2f} +/- {played.std:.2f}"


def test_secrets_and_folders_are_left_out():
    assert setting_text("logger_config/wandb/api_key", "abc") == "(left out)"
    assert setting_text("input", ["/home/me/data/a.json", "s3://k:s@b/c", "ALE/Pong-v5"]) == str(
        ["…/a.json", "s3://b/c", "ALE/Pong-v5"]
    )


@pytest.mark.parametrize(
    ("name", "cause"), [("mine.html", "--force"), ("report.pdf", r"\.html"), ("folder.html", "never")]
)
def test_nothing_is_written_over(name, cause, tmp_path, capsys):
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "folder.html").mkdir()
    assert main(["report", str(case("ray0.8-pg-tf-linear").checkpoint), "--out", str(tmp_path / name)]) == 2
    assert re.search(cause, capsys.readouterr().err) and (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.thorough
def test_every_checkpoint_of_the_corpus_has_a_report_and_a_card(tmp_path):
    for found in ALL:
        assert "Parameters" in report(found.checkpoint, tmp_path / "report.html", episodes=0).text
        assert rendered(studio.report(found.checkpoint, tmp_path / "README.md", episodes=0, force=True))[1].rows
