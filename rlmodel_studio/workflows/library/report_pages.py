"""A report's subject, and the two ways to write it down. Whatever came from a user or a file stays text in both."""

import re
import time
from dataclasses import dataclass, field
from typing import Any

import jinja2
import yaml

from rlmodel_studio.analysis.health import HealthFinding
from rlmodel_studio.bundled import resource
from rlmodel_studio.catalog.records import Entry, Labels, PastEvaluation, Relative, short_name
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.summary import activation_text, shape_text
from rlmodel_studio.rllib.experiments.findings import diagnose
from rlmodel_studio.rllib.experiments.metric_names import (
    ENTROPY,
    EVALUATION_RETURN,
    EXPLAINED_VARIANCE,
    LENGTH,
    Q_MEAN,
    RETURN,
    metric_title,
)
from rlmodel_studio.rllib.experiments.naming import trial_names
from rlmodel_studio.rllib.experiments.trials import Trial
from rlmodel_studio.workflows.experiments import by_final_return
from rlmodel_studio.workflows.library import report_parts as parts

MOST_CURVES, MOST_ROWS = 10, 200
_METRICS = (RETURN, EVALUATION_RETURN, LENGTH, ENTROPY, EXPLAINED_VARIANCE, Q_MEAN)


@dataclass
class Subject:
    """All that a report shows."""

    trials: list[Trial]
    experiment: str | None  # its name, if the report is on one
    models: list[Model] = field(default_factory=list)  # the policies of the checkpoint that is shown
    chosen_by: str = ""  # how that was chosen, if the user did not name it
    trial: Trial | None = None  # its own
    id: str | None = None
    labels: Labels = field(default_factory=Labels)
    evaluations: list[PastEvaluation] = field(default_factory=list)
    sources: tuple[Relative, ...] = ()
    derived: tuple[Relative, ...] = ()
    others: list[Entry] = field(default_factory=list)  # what the library knows of the experiment's checkpoints
    health: dict[str, tuple[list[HealthFinding], list[str]]] = field(default_factory=dict)  # and what was not checked
    video: tuple[str, str] | None = None  # an MP4 in base64, and its caption
    left_out: dict[str, StudioError] = field(default_factory=dict)


def html_page(subject: Subject) -> str:
    template = _templates(autoescape=True).get_template("report.html")
    return template.render(_common(subject), charts=_charts(subject), trials=_trial_table(subject), parts=parts)


def model_card(subject: Subject) -> str:
    template = _templates(finalize=_as_markdown).get_template("model-card.md")
    return f"---\n{_front_matter(subject)}---\n\n{template.render(_common(subject))}"


def _templates(**options: Any) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(resource("reports"))
    layout: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    templates = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **layout | options)
    templates.filters.update(number=parts.number_text, short=short_name, shareable=parts.shareable, day=_day)
    return templates


def _as_markdown(value: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    text = " ".join(str(value).split())
    # An underscore between letters, and a full stop or a hyphen after the start, mean nothing.
    escaped = re.sub(r"[\\`*\[\]|#~$!@{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//|\w+:)|(?<=www)\.", r"\\\g<0>", text)
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


def _common(subject: Subject) -> dict[str, Any]:
    checkpoint = subject.models[0].checkpoint if subject.models else None
    release, settings = parts.changed_settings(checkpoint) if checkpoint else (None, [])
    return {
        "subject": subject,
        "checkpoint": checkpoint,
        "title": _title(subject),
        "facts": _facts(subject),
        "defaults_release": release,
        "settings": settings,
        "policies": [_policy(model) for model in subject.models],
        "remembered": [entry for entry in subject.others if entry.evaluations or any(entry.labels)][:MOST_ROWS],
    }


def _title(subject: Subject) -> str:
    if not subject.models:
        return ""
    checkpoint = subject.models[0].checkpoint
    if checkpoint.kind == "weights":
        return subject.labels.name or checkpoint.source.name
    return subject.labels.name or " on ".join(filter(None, (checkpoint.algorithm or "A policy", _env(subject))))


def _env(subject: Subject) -> str | None:
    env = subject.models[0].checkpoint.env
    return parts.shareable(env) if env else None


def _facts(subject: Subject) -> list[tuple[str, str]]:
    if not subject.models:
        return []
    checkpoint = subject.models[0].checkpoint
    logged = subject.trial.summary.value(RETURN, checkpoint.logged_at) if subject.trial else None
    facts = {
        "Algorithm": checkpoint.algorithm,
        "Environment": _env(subject),
        f"{checkpoint.library} release": checkpoint.release,
        "Framework": subject.models[0].stored.framework,
        "Iteration": parts.number_text(checkpoint.iteration),
        "Environment steps": parts.number_text(checkpoint.timesteps),
        "Return in training": parts.number_text(logged),
        "Checkpoint": subject.models[0].title if subject.trial else checkpoint.source.name,
        "SHA-256 of the weights": subject.id,
    }
    return [(name, value) for name, value in facts.items() if value not in (None, parts.number_text(None))]


def _policy(model: Model) -> dict[str, Any]:
    known = model.policy or model.stored
    layers = [
        (
            layer.name,
            ", ".join(
                filter(None, (layer.type, activation_text(layer, model.choices), "unused" if layer.unused else None))
            ),
            shape_text(layer),
            f"{layer.parameters:,}",
            ", ".join(layer.inputs),
        )
        for layer in model.layers
    ]
    notes = [*(model.policy.assumptions if model.policy else ())]
    if obstacle := model.obstacle if model.checkpoint.kind != "weights" else None:
        notes.append(f"It cannot be run as it is: {obstacle.cause}.")
    return {
        "id": model.stored.id,
        "spaces": [
            (name, str(space)[:400])
            for name, space in (("Observations", known.observation_space), ("Actions", known.action_space))
            if space
        ],
        "parameters": f"{sum(layer.parameters for layer in model.layers):,}",
        "layers": layers,
        "notes": [parts.shareable(note) for note in notes],
    }


def _names(trials: list[Trial]) -> dict[Trial, str]:
    names = trial_names(trials)
    return {trial: parts.shareable(names[str(trial.source)]) for trial in trials}


def _charts(subject: Subject) -> list[parts.Chart]:
    names = _names(subject.trials)
    drawn = list(dict.fromkeys([*filter(None, [subject.trial]), *by_final_return(subject.trials)]))[:MOST_CURVES]
    logs = {names[trial]: trial.summary for trial in drawn}
    marked = (names[subject.trial], subject.models[0].checkpoint.logged_at) if subject.trial else None
    charts = (parts.chart(metric_title(metric), metric, logs, marked) for metric in _METRICS)
    return [chart for chart in charts if chart]


def _trial_table(subject: Subject) -> dict[str, Any]:
    keys, names = parts.differing_keys(subject.trials), _names(subject.trials)
    rows = []
    for trial in by_final_return(subject.trials)[:MOST_ROWS]:
        last = trial.stats_at()
        numbers = last.iteration, last.steps, last.episode_return, parts.best_return(trial), len(trial.checkpoints)
        settings = [parts.setting_text(key, trial.hyperparameters.get(key)) for key in keys]
        findings = [f"{each.title}: {parts.shareable(each.seen)}" for each in diagnose(trial).findings]
        own = {"name": names[trial], "state": trial.status.state, "is_own": trial is subject.trial}
        rows.append({**own, "numbers": numbers, "settings": settings, "findings": findings})
    return {"differing": keys, "rows": rows, "most_curves": MOST_CURVES}


def _front_matter(subject: Subject) -> str:
    """The metadata that the Hugging Face Hub reads."""

    def line(text: str) -> str:
        return " ".join(text.split())

    checkpoint = subject.models[0].checkpoint
    tags = [
        _env(subject),
        checkpoint.algorithm,
        "reinforcement-learning",
        "deep-reinforcement-learning",
        *subject.labels.tags,
    ]
    results = [
        {
            "task": {"type": "reinforcement-learning", "name": "reinforcement-learning"},
            "dataset": {"name": line(parts.shareable(each.setting)), "type": line(parts.shareable(each.env))},
            "metrics": [
                {
                    "type": "mean_reward",
                    "name": "mean_reward",
                    "value": f"{each.mean:.2f} +/- {each.std:.2f}",
                    "verified": False,
                }
            ],
        }
        for each in subject.evaluations[:1]
    ]
    metadata: dict[str, Any] = {} if checkpoint.kind == "weights" else {"library_name": checkpoint.reader_name}
    metadata |= {
        "pipeline_tag": "reinforcement-learning",
        "tags": list(dict.fromkeys(line(tag) for tag in tags if tag)),
    }
    if results:
        metadata["model-index"] = [{"name": line(_title(subject)), "results": results}]
    return yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True, width=2**20)
