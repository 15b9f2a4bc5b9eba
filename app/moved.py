"""Modules that programs may import under an earlier name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "fedftrl.agents.rates": "fedftrl.agents.maths.rates",
    "fedftrl.agents.solver": "fedftrl.agents.maths.solver",
    "fedftrl.csv_files": "fedftrl.runs.csv_files",
    "fedftrl.graph_plot": "fedftrl.plots.graph",
    "fedftrl.regret_plot": "fedftrl.plots.regret",
    "fedftrl.results": "fedftrl.runs.results",
    "fedftrl.run_files": "fedftrl.runs.files",
    "fedftrl.run_folder": "fedftrl.runs.folder",
    "fedftrl.running": "fedftrl.runs.running",
    "fedftrl.terminal": "fedftrl.commands.terminal",
}


class MovedModules:
    """An import hook, which makes both names one module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
