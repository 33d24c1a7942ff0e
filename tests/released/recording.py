"""The part of record.sh that runs with the release imported."""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import rlmodel_studio as studio
from rlmodel_studio.jobs.embedded import prepare_environment
from tests.released import commands, inputs, library, window

SETTINGS = Path.home() / ".config" / "rlmodel-studio"
SAMPLES = inputs.HERE / "samples"


def save(name, data):
    (inputs.HERE / "recorded" / f"{name}.json").write_text(json.dumps(data, indent=1, ensure_ascii=False) + "\n")


def pack(folder):
    with tarfile.open(SAMPLES / f"{folder.name}.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)


def new_folder():
    return Path(tempfile.mkdtemp(dir=Path.home()))


def in_child(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def record_library():
    save("signatures", library.signatures() | library.callback_signatures())
    save("results", {name: library.shape_of_result(name, new_folder()) for name in library.RESULTS})


def record_commands():
    save("arguments", {command: commands.arguments_of_command(command) for command in commands.COMMANDS})
    save("runs", {name: commands.shape_of_run(name, new_folder()) for name in commands.RUNS | commands.RUNS_WITH_RAY})


def record_exports():
    folder, policy = Path("exports"), studio.open(inputs.RECURRENT).policy()
    for format in inputs.FORMATS:
        studio.export(policy, folder / format, format)
    for option in inputs.EXPORT_OPTIONS:
        studio.export(policy, folder / option, "numpy", **{option: True})
    pack(folder)


def record_mapping():
    """One that the studio would not propose: the critic gets the hidden layers, and the actor only its head."""
    answers = {
        "encoder.actor_encoder.net.mlp.0": None,
        "encoder.actor_encoder.net.mlp.2": None,
        "encoder.critic_encoder.net.mlp.0": "backbone.0",
        "encoder.critic_encoder.net.mlp.2": "backbone.2",
        "pi.net.mlp.0": "action_head",
    }
    studio.import_weights(inputs.WEIGHT_FILE, inputs.SAMPLE, "import", mapping=answers)
    shutil.copy("import/weights-mapping.json", SAMPLES)


def record_training():
    folder = Path("training").absolute()
    in_child("-m", "tests.released.training", "start", folder)
    pack(folder)


def record_pythons():
    status, _ = commands.run(["summary", inputs.CUSTOM, "--code", inputs.CUSTOM_CODE, "--python", sys.executable])
    assert status == 0
    shutil.copy(SETTINGS / "pythons.json", SAMPLES)


def record_window():
    in_child("-c", "from tests.released.recording import *; sys.exit(window.in_window([], change_every_setting))")
    shutil.copy(SETTINGS / "window.ini", SAMPLES)
    save("window", json.loads(in_child("-m", "tests.released.window")))


def change_every_setting(main_window):
    settings = main_window.session.settings
    for address in ("/home/ada/ray_results/PPO, R&D", "s3://runs/größe?region=eu-west-1"):
        settings.add_recent(address)
    settings.set("export/format", "litert")
    settings.set("export/place", "/home/ada/exports")
    settings.set("import/place", "/home/ada/imports")
    window.action(main_window, "Dark").trigger()
    main_window.resize(main_window.width(), 700)
    main_window.open_sample()
    splitter = window.layers_splitter(main_window)
    splitter.setSizes([400, 600])


PARTS = {
    "library": record_library,
    "commands": record_commands,
    "exports": record_exports,
    "mapping": record_mapping,
    "training": record_training,
    "pythons": record_pythons,
    "window": record_window,
}

if __name__ == "__main__":
    assert Path(studio.__file__).is_relative_to("/mnt/release"), "Run record.sh, with a checkout of the release."
    prepare_environment()
    for part in sys.argv[1:] or PARTS:
        print(f"Recording: {part}", flush=True)
        PARTS[part]()
