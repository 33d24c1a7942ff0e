"""Writes resources/releases/source_facts.json from the wheels of the releases that have a table.

    pip download --no-deps --only-binary :all: --python-version 3.7 -d WHEELS ray==1.13.0     (and so on, for each)
    python packaging/make_source_facts.py WHEELS

The wheels are read, and neither installed nor imported. Two kinds of fact are recorded: in which releases each of
RLlib's packages exists, and which keys an algorithm accepts though none of the code that it can reach reads them.
"""

import ast
import json
import re
import sys
import warnings
import zipfile
from pathlib import Path

from rlmodel_studio.rllib.releases.tables import algorithm_named, release_names, releases_near

TABLES = Path(__file__).resolve().parent.parent / "resources" / "releases"
NOT_LIBRARY = re.compile(r"/(tests|examples|tuned_examples)/")
OF_AN_ALGORITHM = re.compile(r"ray\.rllib\.(agents|algorithms|contrib)\.\w+\.\w")
READ_BY_TUNE = {"log_sys_usage", "logger_config"}
STUBS_SINCE = (2, 8)  # then most algorithms moved to rllib_contrib, and left only their config classes behind
RECORDED_MODULE = re.compile(r"ray\.rllib\.((agents|algorithms|contrib)(\.\w+){0,2})")


def sources(wheel):
    """The text of each of RLlib's modules, by name. A package's own name ends in `.__init__`."""
    with zipfile.ZipFile(wheel) as archive:
        paths = [path for path in archive.namelist() if "ray/rllib/" in path and path.endswith(".py")]
        return {
            path[path.index("ray/rllib/") : -3].replace("/", "."): archive.read(path).decode()
            for path in paths
            if not NOT_LIBRARY.search(path)
        }


def names_read(tree):
    """Every text and attribute that may be the reading of a key. A default's name in a dict is none."""
    names, waiting = set(), [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Dict):
            waiting += node.values
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            waiting.append(node.value)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
        else:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                names.add(node.attr)
            waiting += ast.iter_child_nodes(node)
    return names


def imported(name, tree):
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            package = name.split(".")[: -node.level] if node.level else []
            module = ".".join([*package, *filter(None, [node.module])])
            found |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found


def reach(start, trees):
    """The modules of algorithms that these import, directly or not."""
    seen, waiting = set(), list(start)
    while waiting:
        name = waiting.pop()
        name = name if name in trees else f"{name}.__init__"
        if name in trees and name not in seen:
            seen.add(name)
            waiting += imported(name, trees[name])
    return seen


def defines(tree, algorithm):
    """Whether a module makes this algorithm's class."""
    names = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
    names += [getattr(node.targets[0], "id", "") for node in tree.body if isinstance(node, ast.Assign)]
    return any(algorithm_named(name) == algorithm for name in names if name[:1].isupper())


def unread_keys(release, texts):
    trees = {name: ast.parse(text) for name, text in texts.items() if OF_AN_ALGORITHM.match(name)}
    read = {name: names_read(tree) for name, tree in trees.items()}
    # In the shared code, a name counts as read wherever it stands other than as a dict's key or a target.
    shared = "\n".join(text for name, text in texts.items() if name not in trees)
    read_by_all = set(re.findall(r"\.(\w+)\b(?! = )", shared)) | set(re.findall(r"""["'](\w+)["'](?!: )""", shared))
    found = {}
    kept = releases_near(release_names()[-1])[0].algorithm_names
    for name in release.algorithm_names:
        if release.number >= STUBS_SINCE and name not in kept:
            continue
        algorithm, homes = release.algorithm(name), [module for module in trees if defines(trees[module], name)]
        used = read_by_all.union(*(read[module] for module in reach(homes, trees)))
        spellings = {key: {key, key.strip("_"), algorithm.spelling(key, "dict")} for key in algorithm.defaults}
        keys = {key for key in algorithm.defaults if not spellings[key] & used and algorithm.defaults[key] != -1}
        if homes and (keys := keys - {*release.unread, *algorithm.retired, *READ_BY_TUNE}):
            found[name] = sorted(keys)
    return found


def main(wheels):
    warnings.simplefilter("ignore")
    modules, unread = {}, {}
    for name in release_names():
        version = json.loads((TABLES / f"{name}.json").read_text(encoding="utf-8"))["made_from"]
        texts = sources(next(wheels.glob(f"ray-{version}-*.whl")))
        for module in texts:
            if found := RECORDED_MODULE.fullmatch(module.removesuffix(".__init__")):
                modules.setdefault(found[1], [name, name])[1] = name
        unread[name] = unread_keys(releases_near(name)[0], texts)
    everywhere = [release_names()[0], release_names()[-1]]
    facts = {"format": 1, "modules": {m: span for m, span in modules.items() if span != everywhere}, "unread": unread}
    lines = (f"{json.dumps(key)}:{json.dumps(facts[key], sort_keys=True, separators=(',', ':'))}" for key in facts)
    (TABLES / "source_facts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
