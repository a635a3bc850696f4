"""The `ratchet` command: parse, call one use case, print. Each command's module loads only when it is called."""

import gc
import importlib.util
import os
import signal
import sys
from contextlib import suppress
from itertools import takewhile
from typing import Any

import click

from ratchet import __version__
from ratchet.cli import signals
from ratchet.errors import RatchetError

SECTIONS = {
    "Every day": ("init", "run", "status", "log", "loop"),
    "Going back": ("show", "restore", "undo", "reset", "baseline"),
    "In a team": ("sync", "accept", "resume"),
    "Checking": ("doctor", "promote", "certify"),
    "Evidence": ("report", "verify", "finalize", "ui", "share", "import"),
    "Agents": ("brief", "steer", "mcp"),
    "Research": ("papers", "reproduce", "inspect"),
    "More": ("demo", "score", "schema", "completion"),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"ratchet.cli.{cmd_name}{'_' * (cmd_name == 'import')}")
        command: click.Command = module.command
        command.name = cmd_name
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing:
            from difflib import get_close_matches

            if nearest := get_close_matches(args[0], names, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean `{nearest[0]}`?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # `ratchet log | head`: click would exit 1, which means a discard or a negative answer
            import select

            (watch := select.poll()).register(sys.stdout, select.POLLERR)
            if watch.poll(0):
                signals.die_of(signal.SIGPIPE)
            raise RatchetError("A process that ratchet was talking to has ended. Run the command again.") from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", found.get_short_help_str(66)) for name, found in commands if found])


def _remember_campaign(ctx: click.Context, _option: click.Parameter, name: str | None) -> None:
    ctx.meta["campaign"] = name


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ratchet", message="%(prog)s %(version)s")
@click.option(
    "-c", "--campaign", metavar="NAME", expose_value=False, callback=_remember_campaign, help="Pick a campaign."
)
def cli() -> None:
    """Judge an edit against a frozen evaluator: commit it if it is a real gain, else put it back."""


def _fill_closed_streams() -> None:
    """After `2>&-` Python has no sys.stderr, and the next file to be opened would get the evaluator's errors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115 (it stays open)
            os.set_inheritable(stream.fileno(), True)


def _import_in_part(package: str) -> None:
    """Let a package's modules load without its `__init__`, which runs only once one of its own names is asked for."""

    def complete(name: str) -> Any:
        del module.__getattr__
        assert spec and spec.loader
        spec.loader.exec_module(module)
        return getattr(module, name)

    if package not in sys.modules and (spec := importlib.util.find_spec(package)):
        module = sys.modules[package] = importlib.util.module_from_spec(spec)
        vars(module)["__getattr__"] = complete


def main() -> None:
    """The one place where errors become messages and exit codes."""
    gc.disable()  # start-up makes no garbage; `open_campaign` turns it on again
    _fill_closed_streams()
    if is_run := sys.argv[1:2] == ["run"]:
        # Of GitPython it needs `git.cmd` alone. To load the rest, which starts git twice, is a fifth of its time.
        _import_in_part("git")
        _import_in_part("gitdb")
    try:
        with signals.unwinding():
            code = cli.main(prog_name="ratchet", standalone_mode=False)
    except (click.Abort, KeyboardInterrupt) as abort:
        with suppress(OSError):  # after SIGHUP the terminal is gone
            click.echo("Interrupted. Nothing is lost: run the command again.", err=True)
        if isinstance(cause := abort.__cause__ or abort, KeyboardInterrupt):
            signals.die_of(signals.number_of(cause))
        code = 2
    except click.ClickException as error:
        code = _failed(error.format_message(), usage=error)
    except RatchetError as error:
        code = _failed(str(error))
    except OSError as error:
        code = _failed(
            f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}. Mend that and try again."
        )
    except Exception as error:
        if os.environ.get("RATCHET_TRACEBACK"):
            raise
        code = _failed(f"Internal error ({type(error).__name__}: {error}). RATCHET_TRACEBACK=1 shows where.")
    code = code if isinstance(code, int) else 0
    if is_run:  # all is written and flushed, and taking Python apart is a twentieth of its time
        os._exit(code)
    sys.exit(code)


def _failed(message: str, *, usage: click.ClickException | None = None) -> int:
    from ratchet.cli.output import escape_controls, if_writable, print_err, print_json

    if usage:
        with if_writable(sys.stderr):
            usage.show()
    else:
        print_err(f"error: {message}")
    if "--json" in takewhile(lambda word: word not in ("--", "--candidate-command"), sys.argv):
        with if_writable(sys.stdout):
            print_json({"error": escape_controls(message)})
    return 2
