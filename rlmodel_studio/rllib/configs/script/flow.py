"""Follows a script's statements and expressions. What a call does is left to a subclass."""

import ast
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Code,
    ConfigTable,
    ConfigValue,
    Entry,
    EntryPlace,
    Items,
    Scalar,
    as_search,
    options,
)
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.script import values
from rlmodel_studio.rllib.configs.script.places import Places
from rlmodel_studio.rllib.configs.script.values import (
    Arguments,
    Class,
    FilePath,
    Frame,
    Function,
    Instance,
    Module,
    Reading,
    Super,
    either,
    elements,
    truth,
)
from rlmodel_studio.rllib.configs.source import Span

MAX_STEPS = 12_000  # after these, loops and calls are no longer followed
_STEPS_OF_A_MODULE = 3_000
_MAX_CALL_DEPTH = 12
_EXITS = ("sys.exit", "exit", "quit", "parser.error")
# Code that serves several releases is right for each only in part, so that part is not judged.
_RELEASE_TEST = re.compile(r"version|hasattr|signature|ray_?\d|(new|old|legacy)_ray", re.IGNORECASE)
_RELEASE_ERRORS = re.compile(r"AttributeError|TypeError|ValueError|ImportError|ModuleNotFoundError")
# Settings that hold a dict by default, which scripts fill in place.
_FILLED_IN_PLACE = re.compile(r"model|multiagent|optimization|optimizer|\w+_config|(Q|policy)_model")


class Flow(ABC):
    """Follows a script's statements and expressions, without running them."""

    def __init__(self, project: Project, reading: Reading) -> None:
        self.project, self.reading, self._places = project, reading, Places(project.text)
        self.frame = Frame(names={"__name__": Scalar("__main__")})
        if project.main.path:
            self.frame.names["__file__"] = Scalar(str(project.main.path.absolute()))
        self.conditions: dict[str, int] = {}  # those that cannot be decided and may shape a config, with their offsets
        self.tables: list[ConfigTable] = []
        self.unvisited: dict[ast.AST, tuple[Function, Class | None]] = {}
        self.steps = 0
        self._calls: list[ast.AST] = []
        self._visited: set[ast.AST] = set()
        self._branch: tuple[int, ...] = ()
        self._branch_ids = itertools.count()
        self._for_other_releases = False

    @abstractmethod
    def call(self, node: ast.Call) -> ConfigValue: ...

    @abstractmethod
    def imported(self, name: str) -> ConfigValue: ...

    @abstractmethod
    def bind_import(self, node: ast.Import | ast.ImportFrom) -> None: ...

    @property
    def places(self) -> Places:
        if self._places.source is not self.project.text:
            self._places = Places(self.project.text)
        return self._places

    def new_table(self, table: ConfigTable) -> ConfigTable:
        table.branch = self._branch
        self.tables.append(table)
        return table

    def is_certain(self, table: ConfigTable | None = None) -> bool:
        """Whether what happens here always happens, given that the table exists."""
        return self._branch == (table.branch if table else ())[: len(self._branch)]

    def add(self, table: ConfigTable, entries: list[Entry]) -> None:
        if self._for_other_releases or len(table.entries) > MAX_STEPS // 4:
            table.open = True
        else:
            table.entries += entries if self.is_certain(table) else [replace(e, certain=False) for e in entries]

    def spread(self, table: ConfigTable, more: ConfigValue) -> None:
        if isinstance(more, ConfigTable):
            self.add(table, list(more.entries))
            table.open |= more.open
            table.has_defaults |= more.has_defaults
            table.algorithm = table.algorithm or more.algorithm
        else:
            table.open = True

    def tables_of(self, node: ConfigValue) -> list[ConfigTable]:
        """The tables to change. Under a condition, one of several may be meant, so none is."""
        if isinstance(node, Alternatives) and not self.is_certain():
            values.lose_track(node)
            return []
        return [option for option in options(node) if isinstance(option, ConfigTable)]

    @contextmanager
    def _within(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    @contextmanager
    def _perhaps(self, for_other_releases: bool = False) -> Iterator[None]:
        before = self._branch, self._for_other_releases
        self._branch += (next(self._branch_ids),)
        self._for_other_releases |= for_other_releases
        try:
            yield
        finally:
            self._branch, self._for_other_releases = before

    def run(self, body: list[ast.stmt]) -> bool:
        """False if control leaves the block early."""
        return all(self._statement(statement) for statement in body)

    def run_apart(self, body: list[ast.stmt], frame: Frame) -> None:
        """Follows a module, which does the same wherever it is imported."""
        before = self._branch, self._for_other_releases, self.steps
        self._branch, self._for_other_releases, self.steps = (), False, MAX_STEPS - _STEPS_OF_A_MODULE
        with self._within(frame):
            self.run(body)
        self._branch, self._for_other_releases, self.steps = before

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr():
                self.value(node.value)
                return not _leaves(node)
            case ast.Assign() | ast.AnnAssign() if node.value:
                value = self.value(node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, value, node, node.value)
            case ast.AugAssign():
                self._assign(node.target, self._binary(node.op, self.value(node.target), node.value), node, node.value)
            case ast.Delete():
                for target in node.targets:
                    if isinstance(target, ast.Subscript):
                        self.discard(self.value(target.value), self.value(target.slice))
            case ast.Import() | ast.ImportFrom():
                self.bind_import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.frame.names[node.name] = function = Function(node.name, node, self.frame)
                start = self.places.span(node).start
                function.name_span = Span(start, start + len(f"def {node.name}"))
                if node not in self._visited:
                    self.unvisited[node] = function, None
            case ast.ClassDef():
                self._define_class(node)
            case ast.Global() | ast.Nonlocal() if self.frame.parent:
                self.frame.parent.names.update({n: ConfigValue() for n in node.names if not self._holds_table(n)})
            case ast.If():
                if (known := self._arm(node)) is not None:
                    return self.run(node.body if known else node.orelse)
                return self._branches([node.body, node.orelse], self._tests_release(node.test))
            case ast.For() | ast.AsyncFor():
                self._loop(node.target, self.value(node.iter), lambda: self._loop_body(node))
            case ast.While():
                self._branches([node.body, []])
            case ast.Match():
                return self._branches([*(case.body for case in node.cases), []])
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    opened = self.value(item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, opened if isinstance(opened, FilePath) else ConfigValue())
                return self.run(node.body)
            case ast.Try():
                caught = " ".join(ast.unparse(handler.type) for handler in node.handlers if handler.type)
                if _RELEASE_ERRORS.search(caught):
                    self._branches([node.body], for_other_releases=True)
                    return self.run(node.orelse + node.finalbody)
                return self.run(node.body + node.orelse + node.finalbody)
            case ast.Return():
                self.frame.returns.append(self.value(node.value) if node.value else Scalar(None))
                return False
            case ast.Raise() | ast.Break() | ast.Continue():
                return False
        return True

    def _holds_table(self, name: str) -> bool:
        return isinstance(self.frame.find(name), ConfigTable)

    def _tests_release(self, test: ast.expr) -> bool:
        return bool(_RELEASE_TEST.search(self.project.text[self.places.span(test)]))

    def _arm(self, node: ast.If | ast.IfExp) -> bool | None:
        """Which arm is taken: by the condition's value, or else by this reading. None if it is left open."""
        known = truth(self.value(node.test))
        if known is not None or self._tests_release(node.test):
            return known
        if isinstance(node, ast.If) and (any(map(_leaves, node.body + node.orelse)) or not _may_shape_a_config(node)):
            return None
        test, is_negated = node.test, False
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test, is_negated = test.operand, True
        span = self.places.span(test)
        text = " ".join(self.project.text[span].split())
        self.conditions.setdefault(text, span.start)
        taken = self.reading.arms.get(text, self.reading.other_arms)
        return None if taken is None else taken != is_negated

    def _branches(self, bodies: list[list[ast.stmt]], for_other_releases: bool = False) -> bool:
        before, outcomes = self.frame.names, []
        for body in bodies:
            self.frame.names = dict(before)
            with self._perhaps(for_other_releases):
                if self.run(body):
                    outcomes.append(self.frame.names)
        self.frame.names = before
        for name in {name for outcome in outcomes for name, node in outcome.items() if node is not before.get(name)}:
            before[name] = either([outcome[name] for outcome in outcomes if name in outcome])
        return bool(outcomes)

    def _loop_body(self, node: ast.For | ast.AsyncFor) -> None:
        if any(isinstance(inner, ast.Break | ast.Continue) for inner in ast.walk(node)) or not self.is_certain():
            self._branches([node.body, []])
        else:
            self.run(node.body)

    def _loop(self, target: ast.expr, over: ConfigValue, body: Callable[[], None]) -> bool:
        """Whether every pass was followed."""
        items = elements(over) if self.steps < MAX_STEPS else None
        for item in items or ():
            if self.steps >= MAX_STEPS:
                break
            self._assign(target, item)
            body()
        else:
            if items is not None:
                return True
        with self._perhaps():
            self._assign(target, ConfigValue())
            body()
        return False

    def _define_class(self, node: ast.ClassDef) -> None:
        made = Class(node.name, [self.value(base) for base in node.bases], {})
        with self._within(Frame(self.frame, made.members)):
            self.run(node.body)
        for member in made.members.values():
            if isinstance(member, Function) and member.closure.names is made.members:
                member.closure, member.owner = self.frame, made
            if isinstance(member, Function) and member.definition in self.unvisited:
                self.unvisited[member.definition] = member, made
        self.frame.names[node.name] = made

    def _assign(
        self, target: ast.expr, node: ConfigValue, at: ast.stmt | None = None, value: ast.expr | None = None
    ) -> None:
        if isinstance(target, ast.Name):
            self.frame.names[target.id] = node
        elif isinstance(target, ast.Tuple | ast.List):
            items = elements(node) or []
            for index, part in enumerate(target.elts):
                self._assign(part, items[index] if len(items) == len(target.elts) else ConfigValue())
        elif isinstance(target, ast.Attribute | ast.Subscript):
            place = self.places.assignment(at, target, value) if at and value else None
            self._store(self.value(target.value), target, node, place)

    def _store(
        self, owner: ConfigValue, target: ast.Attribute | ast.Subscript, node: ConfigValue, place: EntryPlace | None
    ) -> None:
        key = Scalar(target.attr) if isinstance(target, ast.Attribute) else self.value(target.slice)
        if isinstance(owner, Instance) and isinstance(target, ast.Attribute):
            earlier = owner.attributes.get(target.attr)
            owner.attributes[target.attr] = node if self.is_certain() or not earlier else either([earlier, node])
        elif isinstance(owner, Class | Module) and isinstance(target, ast.Attribute):
            names = owner.members if isinstance(owner, Class) else owner.frame.names
            names[target.attr] = node if self.is_certain() else either([names.get(target.attr) or ConfigValue(), node])
        elif isinstance(owner, Items):
            owner.items, owner.open = [], True
        elif not isinstance(owner, ConfigTable | Alternatives):
            values.lose_track(node)
        for table in self.tables_of(owner):
            if isinstance(key, Scalar):
                way = "attribute" if isinstance(target, ast.Attribute) else "item"
                self.add(table, [Entry(str(key.value), node, place, way if table.is_object else "dict")])
            else:
                table.open = True

    def discard(self, owner: ConfigValue, key: ConfigValue) -> None:
        for table in self.tables_of(owner):
            table.open |= not (isinstance(key, Scalar) and self.is_certain(table))
            table.entries = [e for e in table.entries if not isinstance(key, Scalar) or e.key != key.value]

    def value(self, node: ast.expr) -> ConfigValue:
        self.steps += 1
        result = self._expression(node)
        if result.span is None:
            result.span = self.places.span(node)
        return result

    def _expression(self, node: ast.expr) -> ConfigValue:
        match node:
            case ast.Constant() if node.value is None or isinstance(node.value, str | int | float):
                return Scalar(node.value)
            case ast.Name():
                return self.frame.find(node.id) or self.imported(node.id)
            case ast.Attribute():
                return self.attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return self.item(self.value(node.value), self.value(node.slice))
            case ast.Call():
                return self.call(node)
            case ast.Dict():
                return self._dict(node)
            case ast.List() | ast.Tuple() | ast.Set():
                items = [self.value(item) for item in node.elts if not isinstance(item, ast.Starred)]
                return Items(items, len(items) < len(node.elts))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return Function("lambda", node, self.frame)
            case ast.NamedExpr():
                self.frame.names[node.target.id] = self.value(node.value)
                return self.frame.names[node.target.id]
            case ast.IfExp():
                if (known := self._arm(node)) is not None:
                    return self.value(node.body if known else node.orelse)
                with self._perhaps(self._tests_release(node.test)):
                    return Alternatives([self.value(node.body), self.value(node.orelse)], searched=False)
            case ast.BoolOp():
                for part in node.values[:-1]:
                    result = self.value(part)
                    if truth(result) is not isinstance(node.op, ast.And):
                        return ConfigValue() if truth(result) is None else result
                return self.value(node.values[-1])
            case ast.BinOp():
                return self._binary(node.op, self.value(node.left), node.right)
            case ast.UnaryOp() if type(node.op) in values.OPERATORS:
                return values.unary(node.op, self.value(node.operand))
            case ast.Compare(ops=[operation], comparators=[right]):
                return values.binary(operation, self.value(node.left), self.value(right))
            case ast.JoinedStr():
                return values.computed(lambda *parts: "".join(map(str, parts)), *map(self.value, node.values))
            case ast.FormattedValue(format_spec=None, conversion=-1):
                return self.value(node.value)
        return ConfigValue()

    def _binary(self, operation: ast.operator, left: ConfigValue, right: ast.expr) -> ConfigValue:
        if not isinstance(operation, ast.BitOr):
            return values.binary(operation, left, self.value(right))
        sides = left, self.value(right)
        if not any(isinstance(side, ConfigTable) for side in sides):
            return ConfigValue()
        table = self.new_table(ConfigTable())
        for side in sides:
            self.spread(table, side)
        return table

    def _dict(self, node: ast.Dict) -> ConfigValue:
        table = self.new_table(ConfigTable(span=self.places.span(node)))
        for key, value, place in zip(node.keys, node.values, self.places.pairs(node), strict=True):
            name, item = key and self.value(key), self.value(value)
            if name is None:
                self.spread(table, item)
            elif isinstance(name, Scalar):
                self.add(table, [Entry(str(name.value), item, place)])
            else:
                table.open = True
        return as_search(table)

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> ConfigValue:
        result = self.new_table(ConfigTable()) if isinstance(node, ast.DictComp) else Items([])

        def produce(generators: list[ast.comprehension]) -> None:
            if generators:
                first = generators[0]
                result.open |= not self._loop(first.target, self.value(first.iter), lambda: tested(generators))
            elif isinstance(result, ConfigTable) and isinstance(node, ast.DictComp):
                key, value = self.value(node.key), self.value(node.value)
                result.open |= not isinstance(key, Scalar)
                self.add(result, [Entry(str(key.value), value)] if isinstance(key, Scalar) else [])
            elif isinstance(result, Items) and not isinstance(node, ast.DictComp):
                result.items.append(self.value(node.elt))

        def tested(generators: list[ast.comprehension]) -> None:
            tests = [truth(self.value(test)) for test in generators[0].ifs]
            if all(tests):
                produce(generators[1:])
            result.open |= None in tests

        with self._within(Frame(self.frame)):
            produce(node.generators)
        return result

    def attribute(self, owner: ConfigValue, name: str) -> ConfigValue:
        if isinstance(owner, Instance):
            member = owner.of.find(name)
            if name == "__dict__":
                owner.open, owner.attributes = True, {}
            if name in owner.attributes or member is None or (owner.open and not isinstance(member, Function)):
                return owner.attributes.get(name) or ConfigValue()
            return self._bound(member, owner)
        if isinstance(owner, Super):
            inherited = (base.find(name) for base in owner.of.bases if isinstance(base, Class))
            return self._bound(next(filter(None, inherited), ConfigValue()), owner.instance)
        if isinstance(owner, Class):
            return self._bound(owner.find(name) or ConfigValue(), owner)
        if type(owner) is Code:
            return self.imported(f"{owner.name}.{name}")
        return self.item(owner, Scalar(name)) if isinstance(owner, ConfigTable | Alternatives) else ConfigValue()

    def _bound(self, member: ConfigValue, owner: Instance | Class) -> ConfigValue:
        """A class's member as it is got from the class, or from one of its objects."""
        if not isinstance(member, Function) or member.bound or "staticmethod" in member.decorators:
            return member
        if "classmethod" in member.decorators:
            return replace(member, bound=owner.of if isinstance(owner, Instance) else owner)
        if isinstance(owner, Class):
            return member
        if any(name.endswith(".setter") for name in member.decorators):
            return ConfigValue()
        method = replace(member, bound=owner)
        return self.invoke(method, Arguments()) if "property" in member.decorators else method

    def item(self, owner: ConfigValue, key: ConfigValue) -> ConfigValue:
        if isinstance(owner, Items) and not owner.open and isinstance(key, Scalar) and isinstance(key.value, int):
            return owner.items[key.value] if -len(owner.items) <= key.value < len(owner.items) else ConfigValue()
        if isinstance(owner, Alternatives):
            return either([self.item(option, key) for option in owner.options])
        if not isinstance(owner, ConfigTable):
            return ConfigValue()
        if not isinstance(key, Scalar):
            return (
                either([entry.node for entry in owner.entries] or [ConfigValue()]) if not owner.open else ConfigValue()
            )
        name = str(key.value)
        found = [entry for entry in owner.live() if entry.key == name]
        if not found and (owner.has_defaults or owner.is_object) and _FILLED_IN_PLACE.fullmatch(name):
            owner.entries.append(Entry(name, self.new_table(ConfigTable())))
            return owner.entries[-1].node
        values = [entry.node for entry in found]
        is_certain = found and found[0].certain
        return either(values if is_certain else [*values, ConfigValue()])

    def invoke(self, function: Function, arguments: Arguments) -> ConfigValue:
        definition = function.definition
        if definition in self._calls or len(self._calls) > _MAX_CALL_DEPTH or self._is_spent(definition):
            values.lose_track(*arguments.nodes, *(entry.node for entry in arguments.named))
            return ConfigValue()
        self._visited.add(definition)
        self.unvisited.pop(definition, None)
        frame = Frame(function.closure, self._parameters(function, arguments))
        if function.owner and isinstance(instance := function.bound or arguments.get(0), Instance):
            frame.names["super()"] = Super(function.owner, instance)
        self._calls.append(definition)
        with self._within(frame):
            if isinstance(definition, ast.Lambda):
                frame.returns.append(self.value(definition.body))
            else:
                self.run(definition.body)
        self._calls.pop()
        return either(frame.returns or [ConfigValue()])

    def _is_spent(self, definition: ast.AST) -> bool:
        return self.steps >= MAX_STEPS and definition in self._visited

    def _parameters(self, function: Function, arguments: Arguments) -> dict[str, ConfigValue]:
        declared = function.definition.args
        ordered = [parameter.arg for parameter in declared.posonlyargs + declared.args]
        keywords = [parameter.arg for parameter in declared.kwonlyargs]
        names = {name: ConfigValue() for name in ordered + keywords}
        if not arguments.open:
            defaults = [*zip(reversed(ordered), reversed(declared.defaults), strict=False)]
            with self._within(function.closure):
                for name, default in [*defaults, *zip(keywords, declared.kw_defaults, strict=True)]:
                    names[name] = self.value(default) if default else ConfigValue()
        names.update(zip(ordered, ([function.bound] if function.bound else []) + arguments.nodes, strict=False))
        extra = [entry for entry in arguments.named if entry.key not in names]
        names.update({e.key: e.node if e.certain else ConfigValue() for e in arguments.named if e.key in names})
        if declared.vararg:
            names[declared.vararg.arg] = ConfigValue()
        if declared.kwarg:
            names[declared.kwarg.arg] = self.new_table(ConfigTable(extra, arguments.open))
        return names


def _leaves(node: ast.stmt) -> bool:
    """Whether a statement ends the script."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        called = node.value.func
        owner = f"{getattr(called.value, 'id', '')}." if isinstance(called, ast.Attribute) else ""
        return f"{owner}{getattr(called, 'id', None) or getattr(called, 'attr', '')}" in _EXITS
    return isinstance(node, ast.Raise)


def _may_shape_a_config(node: ast.If) -> bool:
    """Whether an arm assigns something, or makes a call with keywords, as a setter is."""
    return any(
        isinstance(part, ast.Assign | ast.AugAssign | ast.Return | ast.keyword | ast.Dict)
        for statement in (*node.body, *node.orelse)
        for part in ast.walk(statement)
    )
