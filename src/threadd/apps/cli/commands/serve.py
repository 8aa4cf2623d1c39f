"""`threadd serve`: its flags, and config.toml, which takes the same."""

import dataclasses
import os
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from threadd.apps.cli import values
from threadd.common import config
from threadd.common.endpoint import Endpoint
from threadd.common.errors import InvalidInput, quoted
from threadd.common.home import Home
from threadd.common.limits import Limits

F = TypeVar("F", bound=Callable[..., Any])

_NEXT_STEPS = """
Try, in another terminal:
  threadd new --id hello
  threadd append hello "Move my flight to Friday"
  threadd search flight
  threadd import            # looks for your Claude Code and Codex histories
Ctrl-C stops the daemon.
"""
_DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# gRPC takes a message's size as a 32-bit number.
_LIMIT = click.IntRange(1, 2**31 - 1)
_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _ConfiguredCommand(click.Command):
    """Takes its defaults from the home's config.toml."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and not set(args) & set(ctx.help_option_names):
            ctx.default_map = self.configured(ctx, Home.find())
        return super().parse_args(ctx, args)

    def configured(self, ctx: click.Context, home: Home) -> dict[str, Any]:
        table = config.read(home)
        table.pop(config.PRICES, None)
        flags = {param.name: param for param in self.params}
        defaults = {}
        for key, value in table.items():
            name = key.replace("-", "_")
            if name not in flags:
                raise InvalidInput(
                    f"{home.config} has the unknown setting {quoted(key)};"
                    " `threadd serve --help` lists them"
                )
            try:
                if isinstance(value, dict | list):
                    raise click.BadParameter("it takes one value")
                if flags[name].type is _PEM_FILE:
                    value = home.path / Path(str(value)).expanduser()
                defaults[name] = str(value)
                flags[name].type_cast_value(ctx, defaults[name])
            except click.BadParameter as error:
                raise InvalidInput(f"{home.config}: {key}: {error.message}") from None
        return defaults


def _limit_options(function: F) -> F:
    for limit in reversed(dataclasses.fields(Limits)):
        function = click.option(
            "--" + limit.name.replace("_", "-"),
            type=_LIMIT,
            metavar="N",
            default=limit.default,
            help=f"{limit.metadata['help']} Default: {limit.default:,}.",
        )(function)
    return function


def _positive_duration(argument: str) -> timedelta:
    if not (duration := values.duration(argument)):
        raise ValueError("it must be longer than 0")
    return duration


def _endpoint(argument: str) -> Endpoint:
    if endpoint := Endpoint.parse(argument):
        return endpoint
    raise ValueError(f"{quoted(argument)} is not HOST:PORT, such as 127.0.0.1:7070 or [::]:7070")


def _loopback_by_default(argument: str) -> Endpoint:
    return _endpoint(f"127.0.0.1:{argument}" if argument.strip().isdecimal() else argument)


@click.command(cls=_ConfiguredCommand)
@click.option(
    "--store",
    metavar="STORE",
    help="Where threads live: lmdb:DIR, memory, json:DIR or postgresql://…. Default: the home.",
)
@click.option(
    "--listen",
    type=_endpoint,
    metavar="HOST:PORT",
    help="Also serve TCP, to callers with a token. Port 0 picks one, which `status` shows.",
)
@click.option("--tls-cert", type=_PEM_FILE, help="The certificate chain for --listen, in PEM.")
@click.option("--tls-key", type=_PEM_FILE, help="Its private key, in PEM.")
@click.option(
    "--tls-client-ca", type=_PEM_FILE, help="Callers also need a certificate that this CA signed."
)
@click.option(
    "--tls-by-proxy", is_flag=True, help="Listen off loopback without TLS: a proxy provides it."
)
@click.option(
    "--metrics",
    type=_loopback_by_default,
    metavar="[HOST:]PORT",
    help="Serve Prometheus metrics over HTTP, on loopback unless a host is named.",
)
@click.option(
    "--semantic/--no-semantic", help="Let Recall find by meaning too. Needs the extra `semantic`."
)
@click.option(
    "--semantic-model",
    metavar="MODEL",
    help="An ONNX model on the Hugging Face hub or in a folder, or the endpoint's name for one."
    f" Default: {_DEFAULT_MODEL}.",
)
@click.option(
    "--semantic-url",
    metavar="URL",
    help="Embed with this OpenAI-compatible API. Its key, if any, is in THREADD_SEMANTIC_KEY.",
)
@click.option(
    "--default-ttl",
    type=values.duration,
    default="0",
    metavar="DURATION",
    help="Delete a thread with no ttl of its own this long after its last write. Default: never.",
)
@click.option(
    "--log-retention",
    type=_positive_duration,
    default="7d",
    metavar="DURATION",
    help="How far back a watcher can resume. Default: 7d.",
)
@click.option(
    "--max-calls",
    type=_LIMIT,
    default=2048,
    metavar="N",
    help="Most calls in hand, besides streams; more are told to retry. Default: 2,048.",
)
@click.option(
    "--take-over/--no-take-over",
    default=lambda: bool(os.environ.get("NOTIFY_SOCKET")),
    help="Stop and replace a daemon that a client started here. Default: only under systemd.",
)
@_limit_options
def serve(
    store: str | None,
    listen: Endpoint | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    tls_by_proxy: bool,
    metrics: Endpoint | None,
    semantic: bool,
    semantic_model: str | None,
    semantic_url: str | None,
    default_ttl: timedelta,
    log_retention: timedelta,
    max_calls: int,
    take_over: bool,
    **limits: int,
) -> None:
    """Run the daemon in the foreground.

    It keeps its data and its socket in THREADD_HOME. config.toml there takes the same settings,
    as in `default_ttl = "90d"`; a flag wins over it.
    """
    from threadd.daemon.search import Model
    from threadd.daemon.server import lifecycle, logs
    from threadd.daemon.server.network import Network
    from threadd.daemon.server.settings import Settings

    tls = (tls_cert, tls_key, tls_client_ca, tls_by_proxy)
    if any(tls) and not listen:
        raise click.UsageError("the --tls options need --listen")
    is_unset = (
        click.get_current_context().get_parameter_source("semantic") is ParameterSource.DEFAULT
    )
    if is_unset and (semantic_model, semantic_url) != (None, None):
        raise click.UsageError("--semantic-model and --semantic-url need --semantic")
    if semantic_url is not None and semantic_model is None:
        raise click.UsageError("--semantic-url needs --semantic-model, the endpoint's name for one")
    try:
        network = Network(listen, *tls) if listen else None
        name = _DEFAULT_MODEL if semantic_model is None else semantic_model
        model = Model(name, semantic_url) if semantic else None
    except InvalidInput as error:
        raise click.UsageError(str(error)) from None

    logs.start()
    settings = Settings(
        store=store,
        network=network,
        metrics=metrics,
        semantic=model,
        take_over=take_over,
        default_ttl_seconds=default_ttl.total_seconds(),
        log_seconds=log_retention.total_seconds(),
        max_calls=max_calls,
        limits=Limits(**limits),
    )
    lifecycle.run(Home.find(), settings, on_ready=_suggest)


def _suggest() -> None:
    if sys.stderr.isatty():
        click.echo(_NEXT_STEPS, err=True)
