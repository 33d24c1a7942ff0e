"""The library with 10,000 checkpoints: the first index, reopening and searching, beside MLflow's local store.

Run from the repository's root: python -m tests.benchmarks.library_speed [--mlflow PYTHON] [--long]
PYTHON is an interpreter that has MLflow. `--long` adds 100,000 checkpoints, which takes some minutes and 4 GB.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRIAL = min((Path(__file__).resolve().parents[1] / "experiments" / "ray2.61-ppo-grid").glob("PPO*"))
WEIGHTS = "learner_group/learner/rl_module/default_policy/module_state.pkl"
CHECKPOINTS_EACH, TRIALS_EACH = 10, 100
# Ours, and the same in MLflow's language.
QUERIES = {
    "return>300": "metrics.return > 300",
    "gamma=0.9 return>200": "params.gamma = '0.9' and metrics.return > 200",
    "tag=baseline": "tags.baseline = 'yes'",
    "00042_": "attributes.run_name LIKE '%00042_%'",
    "algorithm=PPO": "params.algorithm = 'PPO'",
}


def write_experiments(folder, count):
    """Checkpoints like those of a real Ray 2.61 trial, with their own logs and weights. Gives a row for each."""
    import numpy as np

    import rlmodel_studio as studio

    draw, rows = random.Random(0), []
    params = json.loads((TRIAL / "params.json").read_text())
    line = json.loads((TRIAL / "result.json").read_text().splitlines()[0])
    weights = (TRIAL / "checkpoint_000000" / WEIGHTS).read_bytes()
    tensors = [each.tobytes() for each in studio.open(TRIAL / "checkpoint_000000").stored().tensors.values()]
    spans = [(weights.index(each), len(each)) for each in tensors if len(each) > 100]
    rng = np.random.default_rng(0)
    for number in range(count // CHECKPOINTS_EACH):
        if number % TRIALS_EACH == 0:  # All other files are hard links, of which a file can have only so many.
            experiment = folder / f"experiment_{number // TRIALS_EACH}"
            template = write_template(folder.with_name(f"{folder.name}-template-{number}"))
        name = f"PPO_CartPole-v1_5eca9_{number:05}_{number}"
        trial = shutil.copytree(template, experiment / name, copy_function=os.link)
        params |= {"lr": 10 ** draw.uniform(-5, -2), "gamma": draw.choice([0.9, 0.99])}
        (trial / "params.json").write_text(json.dumps(params, indent=2))
        lines, value = [], 0.0
        for index in range(CHECKPOINTS_EACH):
            value += draw.uniform(0, 60)
            line["training_iteration"], line["env_runners"]["episode_return_mean"] = index + 1, value
            lines.append(json.dumps(line) + "\n")
            own = bytearray(weights)
            for start, size in spans:
                own[start : start + size] = rng.standard_normal(size // 4, np.float32).tobytes()
            checkpoint = trial / f"checkpoint_{index:06}"
            (checkpoint / WEIGHTS).write_bytes(own)
            rows.append({"path": str(checkpoint), "return": value, "lr": params["lr"], "gamma": params["gamma"]})
        (trial / "result.json").write_text("".join(lines))
    return rows


def write_template(folder):
    for index in range(CHECKPOINTS_EACH):
        checkpoint = shutil.copytree(TRIAL / "checkpoint_000000", folder / f"checkpoint_{index:06}")
        state = checkpoint / "algorithm_state.pkl"
        state.write_bytes(state.read_bytes()[:-3] + bytes([index + 1]) + b"u.")
        (checkpoint / WEIGHTS).unlink()
    return folder


def timed(work, repeats=1):
    """The median seconds by the clock and of this process's CPU, and the work's result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter(), time.process_time()
        result = work()
        seconds.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    return *map(statistics.median, zip(*seconds, strict=True)), result


def show(what, wall, cpu, count=None):
    print(f"  {what:<44} {wall * 1000:9,.1f} ms  (CPU {cpu * 1000:9,.1f})" + (f"  {count:,} models" if count else ""))


def in_new_process(python, *arguments):
    subprocess.run([python, __file__, *map(str, arguments)], check=True)


def reopen():
    """Runs in a new process. Each call opens the catalogue anew, and checks the folders for changes."""
    from rlmodel_studio import library

    wall, cpu, found = timed(library.list)
    show("reopen, and list all", wall, cpu, len(found))
    for query in QUERIES:
        wall, cpu, found = timed(lambda: library.list(query), 5)  # noqa: B023
        show(f"search {query}", wall, cpu, len(found))


def mlflow_side(rows_file):
    """Runs in MLflow's interpreter, on its default local store, which is SQLite."""
    import mlflow
    from mlflow.entities import Metric, Param, RunTag

    rows = json.loads(Path(rows_file).read_text())
    client = mlflow.MlflowClient(f"sqlite:///{Path(rows_file).with_name('mlflow.db')}")
    experiment = client.create_experiment("library", artifact_location=str(Path(rows_file).with_name("artifacts")))

    def log(row):
        run = client.create_run(experiment, run_name=row["path"][-60:]).info.run_id
        params = [Param("algorithm", "PPO"), Param("lr", str(row["lr"])), Param("gamma", str(row["gamma"]))]
        tags = [RunTag("baseline", "yes")] if row.get("tagged") else []
        client.log_batch(run, [Metric("return", row["return"], 0, 0)], params, tags)

    print(f"MLflow {mlflow.__version__}, with one run of 3 parameters and 1 metric for each checkpoint")
    wall, cpu, _ = timed(lambda: [log(row) for row in rows[:200]])
    show("log the first 200", wall, cpu)
    copy_first_run(Path(rows_file).with_name("mlflow.db"), experiment, rows[200:])
    for ours, theirs in {"": "", **QUERIES}.items():
        wall, cpu, found = timed(lambda: client.search_runs([experiment], theirs, max_results=50_000))  # noqa: B023
        show(f"search {ours}" if ours else "list all", wall, cpu, len(found))


def copy_first_run(file, experiment, rows):
    """Writes the other runs into MLflow's tables, as its client wrote the first. Logging them takes minutes."""
    import sqlite3

    with sqlite3.connect(file) as db:
        db.row_factory = sqlite3.Row
        first = db.execute("SELECT run_uuid FROM runs WHERE experiment_id = ? LIMIT 1", [experiment]).fetchone()[0]
        for table in ("runs", "params", "metrics", "latest_metrics", "tags"):
            for model in map(dict, db.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", [first]).fetchall()):
                copies = []
                for number, row in enumerate(rows):
                    values = {**row, "mlflow.runName": row["path"][-60:]}
                    own = model | {"run_uuid": f"{number:032x}"}
                    own |= {"name": values["mlflow.runName"]} if table == "runs" else {}
                    own |= {"value": values[model["key"]]} if model.get("key") in values else {}
                    copies += [list(own.values())] if model.get("key") != "baseline" or row.get("tagged") else []
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(model))})", copies)
    db.close()


def measure(scratch, count, mlflow_python):
    from rlmodel_studio import library
    from rlmodel_studio.user_folders import library_folder

    shutil.rmtree(library_folder(), ignore_errors=True)
    rows = write_experiments(scratch / f"runs{count}", count)
    print(f"{count:,} checkpoints of Ray 2.61, in {count // CHECKPOINTS_EACH:,} trials")
    wall, cpu, counts = timed(lambda: library.add(scratch / f"runs{count}"))
    assert list(counts.values()) == [count]
    show("first index", wall, cpu)
    for row in rows[:: count // 20]:
        row["tagged"] = bool(library.label(row["path"], tags="baseline"))
    sys.stdout.flush()
    in_new_process(sys.executable, "--reopen")
    for query, holds in {
        "return>300": lambda row: row["return"] > 300,
        "lr<1e-4": lambda row: row["lr"] < 1e-4,
    }.items():
        assert {model.path for model in library.list(query)} == {row["path"] for row in rows if holds(row)}
    command = [sys.executable, "-m", "rlmodel_studio", "library", "list", "tag=baseline"]
    wall, _, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), 3)
    print(f"  {'the command, with the start of Python':<44} {wall * 1000:9,.1f} ms", flush=True)
    if mlflow_python:
        (scratch / "rows.json").write_text(json.dumps(rows))
        in_new_process(mlflow_python, "--as-mlflow", scratch / "rows.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", metavar="PYTHON")
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--reopen", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--as-mlflow", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.reopen or args.as_mlflow:
        return reopen() if args.reopen else mlflow_side(args.as_mlflow)
    with tempfile.TemporaryDirectory() as name:
        os.environ |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"), name)
        os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "ERROR"}
        measure(Path(name), 10_000, args.mlflow)
        if args.long:
            measure(Path(name), 100_000, None)


if __name__ == "__main__":
    main()
