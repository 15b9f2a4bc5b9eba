"""Loads a user's class, and sends it to other processes.

A class named as `my_file.py:MyClass` is sent as source text, with the neighbouring files that it
imports. A class passed from Python is kept here under a name such as `class:__main__.MyClass`,
which stands for it in the spec. It is sent as a pickle, which is never stored.
"""

import ast
import builtins
import hashlib
import inspect
import pickle
import re
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError, suggestion

HELD = "class:"
_held: dict[str, type] = {}
_unpickled = lru_cache(maxsize=8)(pickle.loads)


@dataclass(frozen=True)
class NoParameters:
    """The `Parameters` of an algorithm or environment that declares none."""


def names_a_plugin(text: str) -> bool:
    return ".py:" in text or text.endswith(".py") or text.startswith(HELD)


def hold(kind: type) -> str:
    """Register a class passed from Python, and return the name that stands for it in specs."""
    reference = f"{HELD}{kind.__module__}.{kind.__qualname__}"
    while _held.setdefault(reference, kind) is not kind:  # as when a notebook redefines it
        reference += "+"
    return reference


def _pickled(kind: type) -> bytes:
    """Pickle the class with its code, since an actor may be unable to import its module."""
    cloudpickle = import_module("ray.cloudpickle")
    module = sys.modules.get(kind.__module__)
    if module is None or "site-packages" in (getattr(module, "__file__", None) or ""):
        return bytes(cloudpickle.dumps(kind))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(kind))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _imported_beside(path: Path, source: bytes, found: dict[str, bytes]) -> dict[str, bytes]:
    """Collect the neighbouring files that `source` imports. Installed modules take precedence."""
    names = []
    with suppress(SyntaxError, ValueError):  # importing it will name the line
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
    elsewhere = [place for place in sys.path if Path(place).resolve() != path.parent.resolve()]
    for name in names:
        file = path.with_name(f"{name}.py")
        if name in (*found, "fedftrl", *sys.builtin_module_names) or not file.is_file():
            continue
        if not PathFinder.find_spec(name, elsewhere):
            found[name] = file.read_bytes()
            _imported_beside(file, found[name], found)
    return found


@dataclass(frozen=True)
class Plugin:
    path: str
    name: str
    source: bytes
    held_as: str | None = None
    pickled: bytes = b""
    beside: dict[str, bytes] = field(default_factory=dict, hash=False)
    """The source of each file beside it that it imports, by the module's name."""

    @classmethod
    def read(cls, reference: str) -> "Plugin":
        if reference in _held:
            kind = _held[reference]  # its file is looked up only so that errors can name it
            methods = [member for member in vars(kind).values() if inspect.isfunction(member)]
            path = methods[0].__code__.co_filename if methods else kind.__module__
            return cls(path, kind.__name__, b"", held_as=reference)
        if reference.startswith(HELD):
            raise InputError(
                f"{reference}: this class was given from Python, so only that process can resume "
                "or repeat the run; to lift that limit, name a class as my_file.py:MyClass"
            )
        path, _, name = reference.rpartition(":")
        if not path.endswith(".py") or not name:
            raise InputError(f"{reference}: name the class too, as in my_file.py:MyClass")
        try:
            source = Path(path).read_bytes()
            return cls(path, name, source, beside=_imported_beside(Path(path), source, {}))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    def files(self) -> list[Path]:
        return [Path(self.path), *(Path(self.path).with_name(f"{name}.py") for name in self.beside)]

    def packed(self) -> bytes:
        """The pickle of a class that was passed from Python; empty for one read from a file."""
        if self.held_as is None or self.pickled:
            return self.pickled
        with self.blamed(f"while packing {self.name} for Ray's actors"):
            return _pickled(_held[self.held_as])

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Plugin, (self.path, self.name, self.source, self.held_as, self.packed(), self.beside)

    def load(self, base: type) -> Any:
        """The class, which must extend `base`."""
        if self.held_as:
            with self.blamed("on arrival"):
                kind = _held.get(self.held_as) or _unpickled(self.pickled)
        else:
            kind = self._from_source()
        if not issubclass(kind, base):
            raise InputError(f"{self._place([])}: {self.name} must extend fedftrl.{base.__name__}")
        return kind

    def _module(self, path: Path | str, source: bytes) -> types.ModuleType:
        """A file runs once in a process, under a name that no other version of it has."""
        digest = hashlib.sha256(repr((str(path), self.source, self.beside)).encode()).hexdigest()
        if (name := f"fedftrl_plugin_{digest[:16]}") not in sys.modules:
            module = sys.modules[name] = types.ModuleType(name)
            own = vars(builtins) | {"__import__": self._import} if self.beside else builtins
            vars(module).update(__file__=str(path), __builtins__=own)
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def _import(self, name: str, *rest: Any, **options: Any) -> types.ModuleType:
        if name in self.beside:
            return self._module(Path(self.path).with_name(f"{name}.py"), self.beside[name])
        return __import__(name, *rest, **options)

    def _from_source(self) -> type:
        with self.blamed("on import"):
            module = self._module(self.path, self.source)
        classes = {k: v for k, v in vars(module).items() if isinstance(v, type)}
        if self.name not in classes:
            own = [name for name, found in classes.items() if found.__module__ == module.__name__]
            hint = suggestion(self.name, own) if own else "it defines none"
            raise InputError(f"{self.path}: there is no class {self.name}; {hint}")
        return classes[self.name]

    @contextmanager
    def blamed(self, when: str) -> Iterator[None]:
        """Turn whatever the user's code raises into one line that points into their file."""
        try:
            yield
        except (Exception, SystemExit) as error:
            stack = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in stack if frame.filename == self.path]
            if isinstance(error, InputError) and not lines:
                raise
            cause = " ".join(str(error).split())
            if isinstance(error, SyntaxError) and error.filename == self.path:
                lines, cause = [error.lineno], error.msg
            if isinstance(error, ModuleNotFoundError):
                cause += "; put it in a file beside the plug-in, or install it on every node"
            what = f"{type(error).__name__} {when}" + (f": {cause}" if cause else "")
            raise InputError(f"{self._place(lines)}: {what}") from error

    def _place(self, lines: list[int | None]) -> str:
        """The innermost of these lines, or else the line that opens the class."""
        opening = re.search(rb"^class %b\b" % re.escape(self.name.encode()), self.source, re.M)
        if not lines and opening:
            lines = [self.source.count(b"\n", 0, opening.start()) + 1]
        return f"{self.path}, line {lines[-1]}" if lines else self.path

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {self.name}{cause}")
