"""Follows a script's imports into the project's own modules."""

import ast
from abc import ABC
from pathlib import Path

from rlmodel_studio.rllib.configs.nodes import Code, ConfigValue, Scalar
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.script.flow import Flow
from rlmodel_studio.rllib.configs.script.values import Frame, Module, Reading


class ProjectFlow(Flow, ABC):
    """Follows a script and the modules of its project."""

    def __init__(self, project: Project, reading: Reading) -> None:
        super().__init__(project, reading)
        self._modules: dict[Path, Module] = {}
        self.outside_imports: set[str] = set()  # the top-level modules that are not the project's

    def bind_import(self, node: ast.Import | ast.ImportFrom) -> None:
        names = self.frame.names
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.split(".")[0]
                own = self.own_module(alias.name)
                name = alias.name if alias.asname else root
                names[alias.asname or root] = (own if alias.asname else self.own_module(root)) or Code(name)
            return
        module = self._relative(node) if node.level else self.own_module(node.module or "")
        for alias in node.names:
            if module and alias.name == "*":
                names.update({name: value for name, value in module.frame.names.items() if not name.startswith("_")})
            else:
                found = module and self._member(module, alias.name)
                names[alias.asname or alias.name] = found or self.imported(f"{node.module or ''}.{alias.name}")

    def attribute(self, owner: ConfigValue, name: str) -> ConfigValue:
        if isinstance(owner, Module):
            return self._member(owner, name) or self.imported(f"{owner.name}.{name}")
        return super().attribute(owner, name)

    def own_module(self, dotted: str) -> Module | None:
        root, *inner = dotted.split(".")
        path = self.project.find_module(root)
        if path is None:
            self.outside_imports.add(root)
        return self._descend(self._load(root, path) if path else None, inner)

    def _descend(self, module: Module | None, names: list[str]) -> Module | None:
        for name in names:
            path = module and module.package and self.project.find_module(name, module.package)
            module = self._load(f"{module.name}.{name}", path) if module and path else None
        return module

    def _relative(self, node: ast.ImportFrom) -> Module | None:
        file = self.frame.find("__file__")
        folders = Path(file.value).parents if isinstance(file, Scalar) and isinstance(file.value, str) else ()
        if node.level > len(folders):
            return None
        folder = folders[node.level - 1]
        path = self.project.find_module(folder.name, folder.parent)
        package = self._load(folder.name, path) if path else None
        return self._descend(package, node.module.split(".") if node.module else [])

    def _member(self, module: Module, name: str) -> ConfigValue | None:
        return module.frame.names.get(name) or self._descend(module, [name])

    def _load(self, name: str, path: Path) -> Module | None:
        if path not in self._modules:
            is_file = path.suffix == ".py"
            tree = self.project.module_tree(path) if is_file else ast.Module([], [])
            if tree is None:
                self.outside_imports.add(name)
                return None
            package = path if not is_file else path.parent if path.stem == "__init__" else None
            frame = Frame(names={"__name__": Scalar(name), "__file__": Scalar(str(path))})
            self._modules[path] = Module(name, frame, package)
            self.run_apart(tree.body, frame)
        return self._modules[path]
