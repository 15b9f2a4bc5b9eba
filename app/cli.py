"""The `fedftrl` command. Exit 0 on success, 2 for bad input, 1 for a failed run."""

import signal
import sys
from typing import Annotated, NoReturn

import typer

from fedftrl.base import VERSION
from fedftrl.base.errors import InputError, RunError, printable
from fedftrl.commands import audit, estimates, experiments, live, topology

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    experiments.run,
    experiments.resume,
    experiments.sweep,
    experiments.tune,
    experiments.report,
    experiments.reproduce,
    topology.topology,
    audit.audit,
    live.sites,
    live.key,
    live.serve,
    estimates.status,
    estimates.evaluate,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedftrl {VERSION}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Federated multi-armed bandits: agents on a graph find the arm that is best for all."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # schedulers stop jobs with SIGTERM
    try:
        app(prog_name="fedftrl")
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except ModuleNotFoundError as error:  # a site's image has few libraries, an Intel Mac no Ray
        _fail(f"this needs {error.name}, which is not installed", 1)
    except MemoryError:
        _fail("this machine ran out of memory; lower the agents, arms or rounds", 1)


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
    sys.exit(status)
