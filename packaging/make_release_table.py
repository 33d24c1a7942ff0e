"""Writes resources/releases/<X.Y>.json for the Ray release that is installed in the Python that runs it.

    /path/to/old/env/bin/python packaging/make_release_table.py

Nothing is copied from documentation: each name is tried on the real config classes, and what happens is recorded.
Ray is imported but never started. Runs under Python 3.7 and later.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import logging
import pkgutil
import re
import warnings
from pathlib import Path

import ray
import ray.rllib

FORMAT = 1
TABLES = Path(__file__).resolve().parent.parent / "resources" / "releases"
RLLIB = Path(ray.rllib.__file__).parent

# What giving a name a value does, where it does not simply set a key.
RAISES, IGNORED = "!raises", "!ignored"
# Setters check their arguments, so a name is tried with one value after another until one is accepted.
PROBES = [7919, {"probe": 7919}, lambda *args: None, True, False, ["probe"], "agent_steps", "value", "async"]
NOT_SETTERS = re.compile(
    r"_.*|(get|is|validate|build|from|to|update|serialize)(_.*)?|copy|freeze|overrides|pop|keys|values|items|DEFAULT_.*"
)
TYPE_NAMES = {
    "bool": r"\bbool\b",
    "int": r"\bint\b",
    "float": r"\bfloat\b",
    "str": r"\b(str|Literal)\b",
    "list": r"\b(list|List|tuple|Tuple|Sequence|Collection|Container)\b",
    "dict": r"\b(dict|Dict|Mapping)\b",
}


def plain(value):
    """A value as JSON; a class, a function or another object becomes `<its name>`."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
        return [plain(item) for item in value]
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def first_import(*paths):
    for path in paths:
        module, name = path.rsplit(".", 1)
        try:
            return getattr(importlib.import_module(f"ray.rllib.{module}"), name)
        except (ImportError, AttributeError):
            continue
    return None


Algorithm = first_import("algorithms.algorithm.Algorithm", "agents.trainer.Trainer")
BaseConfig = first_import("algorithms.algorithm_config.AlgorithmConfig", "agents.trainer_config.TrainerConfig")
# Until config objects took over, a dict was merged into the defaults and an unknown key raised.
STRICT = not hasattr(BaseConfig, "update_from_dict")
SOURCE = "\n".join(
    path.read_text(encoding="utf-8")
    for path in [*RLLIB.rglob("*.py"), *(RLLIB.parent / "tune").rglob("*.py")]
    if not {"tests", "examples", "tuned_examples"} & set(path.parts)
)
RETIRED = set(re.findall(r"""(?:self\.|")(\w+)(?: = |": )DEPRECATED_VALUE""", SOURCE))
READ = set(re.findall(r"\.(\w+)\b(?! = )", SOURCE)) | set(re.findall(r"""["'](\w+)["'](?!: )""", SOURCE))


def algorithms():
    """Each algorithm's name, default settings, and config class where it has one."""
    for name, load in sorted(first_import("algorithms.registry.ALGORITHMS", "agents.registry.ALGORITHMS").items()):
        try:
            loaded = load()
            trainer, defaults = loaded if isinstance(loaded, tuple) else (loaded, loaded._default_config)
            if STRICT:
                yield name, defaults, config_class_beside(trainer)
            else:
                config = trainer.get_default_config()
                yield name, state(config), type(config)
        except Exception as error:  # Moved out of RLlib, or it needs a library that is not installed.
            print(f"  {name} is left out: {str(error).strip()[:90]}")


def config_class_beside(trainer):
    name = re.sub("Trainer$", "", trainer.__name__) + "Config"
    return getattr(inspect.getmodule(trainer), name, None) if BaseConfig else None


def state(config):
    if STRICT:
        return plain(config.to_dict())
    bookkeeping = re.compile(r"algo_class|_is_frozen|.*prior_exploration_config")
    return plain({key: value for key, value in vars(config).items() if not bookkeeping.fullmatch(key)})


def outcome(config_class, name, give):
    """The key that `give(config, value)` sets, or RAISES or IGNORED."""
    before, result = state(config_class()), RAISES
    for value in PROBES:
        config = config_class()
        importlib.import_module("ray.util.debug")._logged.clear()  # some retired methods raise only the first time
        try:
            give(config, dict(value) if isinstance(value, dict) else value)
            after = state(config)
        except Exception as error:
            if "deprecated" in str(error):
                return RAISES
            continue
        changed = [key for key in after if key not in before or after[key] != before[key]]
        if changed:
            live = [key for key in changed if key not in RETIRED] or changed
            return name if name in live else max(live, key=lambda key: name in key)
        result = IGNORED
    return name if name in before else result


def parameters(config_class, method):
    """The named parameters of a method and of those that it overrides, with their annotations."""
    found = {}
    for base in reversed(config_class.__mro__):
        if method in vars(base):
            for parameter in list(inspect.signature(vars(base)[method]).parameters.values())[1:]:
                if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                    found[parameter.name] = parameter
    return found


def probe_setters(config_class):
    """What each argument of each setter does, the setters' positional arguments, and the annotated types."""
    names = [
        name
        for name in dir(config_class)
        if not NOT_SETTERS.fullmatch(name) and inspect.isfunction(inspect.getattr_static(config_class, name))
    ]
    declared = {name: parameters(config_class, name) for name in names}
    setters, positional, types = {}, {}, {}
    for method in names:

        def call(argument, method=method):
            return outcome(config_class, argument, lambda config, value: getattr(config, method)(**{argument: value}))

        importlib.import_module("ray.util.debug")._logged.clear()
        try:
            getattr(config_class(), method)()
        except Exception as error:
            if "deprecated" in str(error):
                setters[method] = None
                continue
        # A retired setter that still works passes whatever it gets to its successor.
        arguments = declared[method] or declared.get("env_runners", {})
        setters[method] = {argument: call(argument) for argument in arguments}
        if call("no_such_argument") != RAISES:
            setters[method]["**"] = IGNORED
        in_order = [name for name, given in declared[method].items() if given.kind is given.POSITIONAL_OR_KEYWORD]
        if in_order:
            positional[method] = in_order
        for argument, parameter in declared[method].items():
            kinds = [kind for kind, pattern in TYPE_NAMES.items() if re.search(pattern, str(parameter.annotation))]
            if kinds and not setters[method][argument].startswith("!"):
                types.setdefault(setters[method][argument], kinds)
    return setters, positional, types


def probe_names(config_class, defaults, setters):
    """The dict keys and the attributes that do something other than set the key of their own name."""
    names = {argument for arguments in setters.values() for argument in arguments or ()} - {"**"}
    names |= {name for name in dir(config_class) if isinstance(inspect.getattr_static(config_class, name), property)}
    if STRICT:
        names |= set(vars(config_class()))
        ways = {"attribute": setattr}
    else:
        names |= set(re.findall(r'key == "(\w+)"', inspect.getsource(config_class._translate_special_keys)))
        ways = {"attribute": setattr, "dict": lambda config, name, value: config.update_from_dict({name: value})}
    found = {}
    for way, give in ways.items():
        found[way] = {}
        for name in sorted(names - set(defaults)):
            result = outcome(config_class, name, lambda config, value, give=give, name=name: give(config, name, value))
            if result == RAISES or result in defaults:
                found[way][name] = result
    return found


def probe_retired(config_class, defaults):
    """What validation does with a key that is only kept to be refused or forwarded."""

    def validated(**changes):
        config = config_class().update_from_dict({"framework": "torch", **changes})
        config.validate()
        return state(config)

    retired = sorted(key for key in RETIRED if defaults.get(key) == -1)
    try:
        before = validated()
    except Exception:  # This algorithm needs more than its defaults, so the base class has to answer.
        return {} if config_class is BaseConfig else probe_retired(BaseConfig, state(BaseConfig()))
    found = {}
    for key in retired:
        try:
            after = validated(**{key: 7919})
        except Exception:
            found[key] = RAISES
        else:
            found[key] = next((other for other in after if other != key and after[other] != before.get(other)), IGNORED)
    return {key: result for key, result in found.items() if key != "simple_optimizer"}


def describe(defaults, config_class):
    defaults = plain(defaults)
    table = {"defaults": defaults, "setters": {}, "positional": {}, "types": {}, "attribute": {}, "dict": {}}
    if config_class:
        table["setters"], table["positional"], table["types"] = probe_setters(config_class)
        table.update(probe_names(config_class, defaults, table["setters"]))
        added = getattr(config_class(), "_model_config_auto_includes", {})  # to a model_config that is a plain dict
        table["module"] = {"vf_share_layers": added.get("vf_share_layers", True)}
    if STRICT:
        table["retired"] = {key: key for key in RETIRED if defaults.get(key) == -1 and key != "simple_optimizer"}
    else:
        table["retired"] = probe_retired(config_class, defaults)
    return table


def share(tables):
    """Moves what every algorithm has alike into one common table, and returns that."""
    common = {}
    for key, value in list(tables[0].items()):
        values = [table[key] for table in tables if key in table]
        if len(values) < len(tables):
            continue
        if all(other == value for other in values):
            common[key] = value
            for table in tables:
                del table[key]
        elif all(isinstance(other, dict) for other in values):
            common[key] = share(values)
    return common


def constructor_arguments(package):
    """For each class in a package, the names that its constructor and those of its bases take."""
    found = {}
    try:
        path = importlib.import_module(package).__path__
    except ImportError:
        return found
    for module in pkgutil.iter_modules(path):
        if not module.ispkg:
            for name, cls in vars(importlib.import_module(f"{package}.{module.name}")).items():
                if inspect.isclass(cls) and cls.__module__ == f"{package}.{module.name}":
                    found[name] = sorted(parameters(cls, "__init__"))
    return found


def succeeds(function, *arguments):
    try:
        function(*arguments)
    except Exception:
        return False
    return True


def torch_activations():
    get = first_import("models.utils.get_activation_fn", "utils.framework.get_activation_fn")
    nn = first_import("utils.framework.try_import_torch")()[1] if get else None
    if nn is None or not hasattr(nn, "modules"):
        return None
    classes = [name for name in dir(nn.modules.activation) if name[0].isupper() and hasattr(nn, name)]
    names = {"linear", "swish", "Swish", "Linear", "Identity", "Relu", *classes, *map(str.lower, classes)}
    return sorted(name for name in names if succeeds(get, name, "torch"))


def image_sizes():
    get = first_import("models.utils.get_filter_config", "models.tf.visionnet_v1._get_filter_config")
    sizes = [[side, side] for side in range(1, 257)] + [[210, 160], [240, 320], [480, 640]]
    return [size for size in sizes if succeeds(get, [*size, 3])]


def write_index():
    """The first and last release with each key and algorithm, so that a check can say where a name comes from."""
    tables = [json.loads(path.read_text(encoding="utf-8")) for path in TABLES.glob("[0-9]*.json")]
    tables.sort(key=lambda table: [int(part) for part in table["made_from"].split(".")])
    spans, algorithms = {}, {}
    for table in tables:
        for name in table["algorithms"]:
            algorithms.setdefault(name, [table["name"], None])[1] = table["name"]
        for part in [table["common"], *table["algorithms"].values()]:
            for key, default in part.get("defaults", {}).items():
                if default != -1:
                    spans.setdefault(key, [table["name"], None])[1] = table["name"]
    releases = [table["name"] for table in tables]
    write("index", {"format": FORMAT, "releases": releases, "algorithms": algorithms, "keys": spans})


def write(name, table):
    lines = (f"{json.dumps(key)}:{json.dumps(table[key], sort_keys=True, separators=(',', ':'))}" for key in table)
    (TABLES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main():
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    found = list(algorithms())
    described = {name: describe(defaults, config_class) for name, defaults, config_class in found}
    # Some releases keep only the config class of an algorithm that moved out, so its keys would all seem unread.
    keys = {key for name in ("PPO", "APPO", "IMPALA", "DQN", "SAC") for key in described[name]["defaults"]}
    module_config = first_import("core.rl_module.default_model_config.DefaultModelConfig")
    is_early_patch = ray.__version__.startswith("0.8.") and ray.__version__ < "0.8.6"  # these differ in their keys
    name = ray.__version__ if is_early_patch else ".".join(ray.__version__.split(".")[:2])
    table = {
        "format": FORMAT,
        "name": name,
        "made_from": ray.__version__,
        "strict": STRICT,
        "unread": sorted(key for key in keys if key not in READ),
        "model": plain(first_import("models.catalog.MODEL_DEFAULTS")),
        "model_config": plain(dataclasses.asdict(module_config())) if module_config else None,
        "torch_activations": torch_activations(),
        "image_sizes": image_sizes(),
        "explorations": constructor_arguments("ray.rllib.utils.exploration"),
        "buffers": constructor_arguments("ray.rllib.utils.replay_buffers"),
        "config_classes": {name: config_class.__name__ for name, _, config_class in found if config_class},
        "common": share(list(described.values())),
        "algorithms": described,
    }
    write(name, table)
    write_index()
    print(f"Ray {ray.__version__}: {len(described)} algorithms")


if __name__ == "__main__":
    main()
