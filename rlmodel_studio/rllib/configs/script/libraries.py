"""What calls do that are not RLlib's: argparse, files, NumPy, gymnasium, and making the project's own objects."""

from abc import ABC, abstractmethod
from dataclasses import replace

from rlmodel_studio.rllib.configs.nodes import Code, ConfigTable, ConfigValue, Items, Scalar, plain, walk
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.script import files, spaces, values
from rlmodel_studio.rllib.configs.script.command_line import NAMESPACE, Parser
from rlmodel_studio.rllib.configs.script.environments import Environment, environment_call, gym_environment, keywords
from rlmodel_studio.rllib.configs.script.modules import ProjectFlow
from rlmodel_studio.rllib.configs.script.values import (
    Arguments,
    Array,
    Class,
    FilePath,
    Function,
    Instance,
    Reading,
    Super,
)

_GYMS = ("gym", "gymnasium")


class LibraryFlow(ProjectFlow, ABC):
    """Follows a project, with the calls of the libraries that its configs commonly go through."""

    def __init__(self, project: Project, reading: Reading) -> None:
        super().__init__(project, reading)
        self.gym_environments: dict[str, Arguments] = {}  # the arguments of `register`, by id
        self.defaults_taken: set[str] = set()

    @abstractmethod
    def apply(self, callee: ConfigValue, arguments: Arguments) -> ConfigValue: ...

    def attribute(self, owner: ConfigValue, name: str) -> ConfigValue:
        if spaces.is_space(owner):
            return spaces.space_attribute(owner, name)
        if isinstance(owner, Environment):
            return owner.attribute(name)
        if isinstance(owner, FilePath):
            return files.file_attribute(owner, name)
        if isinstance(owner, Array):
            return Items([Scalar(size) for size in owner.shape]) if owner.shape and name == "shape" else ConfigValue()
        return super().attribute(owner, name)

    def library_method(self, owner: ConfigValue, name: str, arguments: Arguments) -> ConfigValue | None:
        if isinstance(owner, Parser):
            result = owner.call(name, arguments)
            if any(getattr(node, "maker", "") == NAMESPACE for node in walk(result)):
                self.defaults_taken.add("its arguments")
            return result
        if isinstance(owner, Environment):
            return owner.call(name, arguments)
        if isinstance(owner, FilePath):
            return files.file_method(owner, name, arguments)
        if isinstance(owner, Super) and name == "__init__" and type(self.attribute(owner, name)) is ConfigValue:
            self._wrap(owner.instance, arguments)
        return None

    def library_call(self, name: str, arguments: Arguments) -> ConfigValue | None:
        root, last = name.partition(".")[0], name.rpartition(".")[2]
        first = arguments.get(0) or ConfigValue()
        if name == "super":
            return self.frame.find("super()")
        if name == "argparse.ArgumentParser" and self.reading.takes_defaults:
            return Parser()
        if name in ("os.getenv", "os.environ.get") and self.reading.takes_defaults and (default := arguments.get(1)):
            self.defaults_taken.add("environment variables")
            return default
        if name == "vars" and isinstance(first, ConfigTable) and first.maker == NAMESPACE:
            return first
        if name == "setattr":
            self._set_attribute(arguments)
        if name == "len" and (shape := values.shape_of(first)):
            return Scalar(shape[0])
        if files.LOADERS.fullmatch(name) and isinstance(first, FilePath):
            return self._loaded(first)
        if root == "numpy":
            return spaces.numpy_call(last, arguments)
        if root in _GYMS and last == "register":
            self.gym_environments[str(getattr(arguments.get(0, "id"), "value", "?"))] = arguments
            return ConfigValue()
        if root in _GYMS and last == "make":
            env = plain(arguments.get(0, "id") or ConfigValue())
            return self.make(env, replace(arguments, positional=[])) if isinstance(env, str) else Environment()
        return files.file_call(name, arguments) or environment_call(name, arguments)

    def _set_attribute(self, arguments: Arguments) -> None:
        owner = arguments.get(0)
        if isinstance(owner, Instance):
            owner.open, owner.attributes = True, {}
        elif isinstance(owner, ConfigTable) and owner.maker == NAMESPACE:
            owner.entries = []

    def _loaded(self, file: FilePath) -> ConfigValue:
        data = self.project.data(file.path) or ConfigValue()
        for node in walk(data):
            if isinstance(node, ConfigTable):
                self.new_table(node)
        return data

    def make(self, env: str, arguments: Arguments) -> ConfigValue:
        """What `gym.make` gives."""
        module, _, name = env.rpartition(":")
        if module:
            self.own_module(module)
        registered = self.gym_environments.get(name)
        if registered is None:
            return gym_environment(env, keywords(arguments))
        entry_point = registered.get(1, "entry_point") or ConfigValue()
        if isinstance(text := plain(entry_point), str) and isinstance(entry_point, Scalar):
            module, _, member = text.partition(":")
            entry_point = self.attribute(self.own_module(module) or ConfigValue(), member)
        fixed = registered.get(None, "kwargs") or ConfigTable()
        if not isinstance(entry_point, Class | Function) or not isinstance(fixed, ConfigTable):
            return Environment()
        named = {entry.key: entry for entry in (*fixed.live(), *arguments.named) if entry.key != "id"}
        return self.apply(entry_point, Arguments([], list(named.values()), arguments.open or fixed.open))

    def instance(self, of: Class, arguments: Arguments) -> Instance:
        made = Instance(of)
        if isinstance(start := self.attribute(made, "__init__"), Function):
            self.invoke(start, arguments)
        elif not self._wrap(made, arguments):  # a dataclass, or another whose constructor is written for it
            made.attributes = {entry.key: entry.node for entry in arguments.named}
            made.open = arguments.open or bool(arguments.positional)
        return made

    def _wrap(self, made: Instance, arguments: Arguments) -> bool:
        """Does what the constructor of gymnasium's Wrapper does, if this is one: it takes over the spaces."""
        bases = [base.name for base in made.of.ancestors() if type(base) is Code]
        inner = arguments.get(0, "env")
        if inner is None or not any(name.startswith(_GYMS) and name.endswith("Wrapper") for name in bases):
            return False
        made.attributes["env"] = inner
        for name in ("observation_space", "action_space"):
            if not made.of.find(name):
                made.attributes.setdefault(name, self.attribute(inner, name))
        return True
