"""The `spark-derand` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from msgspec import NODEFAULT, inspect

from spark_derand import config
from spark_derand.errors import DerandError, GateError, SettingsError, suggest


def _flag(field: inspect.Field) -> dict[str, Any]:
    """How argparse reads one setting. Values stay text here; msgspec types them."""
    assert isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema
    kinds = field.type.type.types if isinstance(field.type.type, inspect.UnionType) else (field.type.type,)
    shown = field.default not in (NODEFAULT, None) and not isinstance(field.default, bool)
    text = field.type.extra_json_schema["description"] + (f" (default: {field.default})" if shown else "")
    options: dict[str, Any] = {"help": text, "default": argparse.SUPPRESS}
    for kind in kinds:
        if isinstance(kind, inspect.BoolType):
            options["action"] = argparse.BooleanOptionalAction
        elif isinstance(kind, inspect.ListType):
            options |= {"nargs": "*", "action": "extend", "metavar": "COLUMN"}
        elif isinstance(kind, inspect.LiteralType):
            options["choices"] = kind.values
    return options


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="spark-derand",
        description="Deterministic, audited decisions from stochastic fair classifiers.",
        epilog="Exit status: 0 done, 1 a gate failed, 2 bad input or settings.",
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in config.COMMANDS.items():
        command = commands.add_parser(name, help=kind.__doc__, description=kind.__doc__, allow_abbrev=False)
        command.add_argument("--config", metavar="FILE.toml", help="settings, which flags override")
        described: Any = inspect.type_info(kind)
        for field in sorted(described.fields, key=lambda field: field.name in config.Reading.__struct_fields__):
            command.add_argument(f"--{field.name.replace('_', '-')}", **_flag(field))
    return top


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    known, unknown = parser().parse_known_args(arguments)
    flags = vars(known)
    name, path = flags.pop("command"), flags.pop("config")
    try:
        if unknown:
            choices = [f"--{field.replace('_', '-')}" for field in config.COMMANDS[name].__struct_fields__]
            raise SettingsError(f"{name} does not take {unknown[0]}. {suggest(unknown[0], choices)}")
        settings = config.load(config.COMMANDS[name], path, flags)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            import_module(f"spark_derand.commands.{name}").run(settings)
    except DerandError as error:
        print(f"spark-derand {name}: {error}", file=sys.stderr)
        return 1 if isinstance(error, GateError) else 2
    return 0


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, because a Databricks wheel task takes even `sys.exit(0)` badly."""
    if status := run(arguments):
        sys.exit(status)


if __name__ == "__main__":
    main()
