"""What the module file and the connector file share: a format version, and a copy of their own text.

Version 1 ends with its last definition. Version 2 has a footer after it, and the definitions are the same.
"""

import ast
from collections.abc import Collection, Sequence

from rlmodel_studio.rllib.upgraded.syntax import NotOurs, canonical, match, number, statements, unexpected

FORMAT_VERSION = 2
TEXT_VARIABLE = "__text__"  # what runs the text from a pickle, where there is no file, gives it under this name
FOOTER_IMPORT = "from pathlib import Path"
_LONGEST_TEXT = 2**22
_SOURCE = f'SOURCE = Path(__file__).read_text("utf-8") if "__file__" in globals() else globals().get("{TEXT_VARIABLE}")'
_WHY = "# Later checkpoints hold these classes as bytecode. RLModel Studio opens them by this copy of the text."

Definitions = dict[str, ast.ClassDef | ast.FunctionDef]


def footer(class_names: Sequence[str]) -> str:
    lines = [_WHY, f"FORMAT_VERSION = {FORMAT_VERSION}", _SOURCE, *(f"{name}.source = SOURCE" for name in class_names)]
    return "\n".join(lines) + "\n"


def read_definitions(text: str, imports: Collection[str]) -> Definitions:
    """The file's classes and functions by name. Raises NotOurs if it does anything else than define them."""
    if len(text) > _LONGEST_TEXT:
        raise NotOurs("is longer than any that an upgrade writes")
    try:
        body = statements(ast.parse(text))
    except (SyntaxError, ValueError, MemoryError):
        raise NotOurs("is not valid Python") from None
    for statement in body:
        parts = match("FORMAT_VERSION = ANY_version", statement)
        if parts and (version := number(parts["version"])) != FORMAT_VERSION:
            raise NotOurs(f"has format version {version}, which this release of the studio does not know")

    fixed = canonical(ast.parse("\n".join([*imports, FOOTER_IMPORT, footer([])])).body)
    definitions: Definitions = {}
    for statement in body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            if statement.name in definitions or statement.decorator_list:
                raise unexpected(statement)
            definitions[statement.name] = statement
        elif canonical(statement) not in fixed and match("ANY_owner.source = SOURCE", statement) is None:
            raise unexpected(statement)
    return definitions
