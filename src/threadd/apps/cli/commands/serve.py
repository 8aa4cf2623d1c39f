"""`threadd serve`: its flags, and the variables and config.toml, which take the same."""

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
    """Takes its defaults from THREADD_* variables, or else from the home's config.toml."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and not set(args) & set(ctx.help_option_names):
            ctx.default_map = self.configured(ctx, Home.find())
        return super().parse_args(ctx, args)

    def configured(self, ctx: click.Context, home: Home) -> dict[str, Any]:
        table = config.read(home)
        table.pop(config.PRICES, None)
        flags = {str(param.name): param for param in self.params}
        # For each setting: where it was found, its value, and the folder that its path is in.
        found: dict[str, tuple[str, Any, Path]] = {}
        for key, value in table.items():
            if (name := key.replace("-", "_")) not in flags:
                raise InvalidInput(
                    f"{home.config} has the unknown setting {quoted(key)};"
                    " `threadd serve --help` lists them"
                )
            found[name] = (f"{home.config}: {key}", value, home.path)
        for name, flag in flags.items():
            if text := os.environ.get(variable := config.variable(name), "").strip():
                value = text.replace(",", " ").split() if flag.multiple else text
                found[name] = (variable, value, Path())
        return {name: _default(ctx, flags[name], *each) for name, each in found.items()}


def _default(
    ctx: click.Context, flag: click.Parameter, source: str, value: Any, folder: Path
) -> str | list[str]:
    """The value as the flag would be given it. It is checked here, to name its source."""
    default: str | list[str] = str(value)
    try:
        if flag.multiple:
            default = list(map(str, value if isinstance(value, list) else [value]))
        elif isinstance(value, dict | list):
            raise click.BadParameter("it takes one value")
        elif flag.type is _PEM_FILE:
            default = str(folder / Path(str(value)).expanduser())
        flag.type_cast_value(ctx, default)
    except click.BadParameter as error:
        raise InvalidInput(f"{source}: {error.message}") from None
    return default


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
    "--store-direct",
    metavar="URL",
    help="If --store names a pooler: the database itself, for the one connection that listens.",
)
@click.option(
    "--redis",
    metavar="URL",
    help="Carry deltas between daemons through Redis or Valkey. Needs the extra `redis`.",
)
@click.option(
    "--listen",
    type=_endpoint,
    metavar="HOST:PORT",
    help="Also serve TCP, to callers with a token. Port 0 picks one, which `status` shows.",
)
@click.option(
    "--http",
    type=_endpoint,
    metavar="HOST:PORT",
    help="Also serve HTTP and JSON, to callers with a token. Needs the extra `http`.",
)
@click.option(
    "--cors-origin",
    multiple=True,
    metavar="ORIGIN",
    help="Let the pages of this site, such as https://app.example.com, call --http. Repeatable.",
)
@click.option(
    "--tls-cert",
    type=_PEM_FILE,
    help="The certificate chain for --listen and --http, in PEM. A renewal needs no restart.",
)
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
    "--semantic/--no-semantic", help="Let `recall` find by meaning too. Needs the extra `semantic`."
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
    "--bucket",
    metavar="URL",
    help="On PostgreSQL, keep artifacts in s3://NAME[/PREFIX]. Needs the extra `s3`.",
)
@click.option(
    "--artifacts-in",
    type=click.Choice(["bucket", "database"]),
    help="Where new artifacts go, and `compact` moves the others. Default: the bucket, if any.",
)
@click.option(
    "--index/--no-index",
    default=True,
    help="With --no-index, a daemon on PostgreSQL passes Search and Recall to the searchers.",
)
@click.option(
    "--search-listen",
    type=_endpoint,
    metavar="HOST:PORT",
    help="Be a searcher: answer other daemons' Search and Recall here. Port 0 picks one.",
)
@click.option(
    "--search-advertise",
    type=_endpoint,
    metavar="HOST:PORT",
    help="Where other daemons reach this searcher. Default: as --search-listen.",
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
    help="Most calls in progress, besides streams; more are told to retry. Default: 2,048.",
)
@click.option(
    "--take-over/--no-take-over",
    default=lambda: bool(os.environ.get("NOTIFY_SOCKET")),
    help="Stop and replace a daemon that a client started here. Default: only under systemd.",
)
@_limit_options
def serve(
    store: str | None,
    store_direct: str | None,
    redis: str | None,
    listen: Endpoint | None,
    http: Endpoint | None,
    cors_origin: tuple[str, ...],
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    tls_by_proxy: bool,
    metrics: Endpoint | None,
    semantic: bool,
    semantic_model: str | None,
    semantic_url: str | None,
    bucket: str | None,
    artifacts_in: str | None,
    index: bool,
    search_listen: Endpoint | None,
    search_advertise: Endpoint | None,
    default_ttl: timedelta,
    log_retention: timedelta,
    max_calls: int,
    take_over: bool,
    **limits: int,
) -> None:
    """Run the daemon in the foreground.

    It keeps its data and its socket in THREADD_HOME. Each flag is also a variable, as in
    THREADD_DEFAULT_TTL=90d, and a key of config.toml in the home, as in `default_ttl = "90d"`.
    A flag wins over a variable, and a variable over the file. The variables for --tls-cert and
    --tls-key are THREADD_TLS_SERVER_CERT and THREADD_TLS_SERVER_KEY.
    """
    from threadd.daemon.search import Model, Role
    from threadd.daemon.server import lifecycle, logs
    from threadd.daemon.server.engines import Links
    from threadd.daemon.server.network import Network
    from threadd.daemon.server.settings import Settings
    from threadd.daemon.server.tls import Tls
    from threadd.daemon.storage.placement import Placement

    if any((tls_cert, tls_key, tls_client_ca, tls_by_proxy)) and not (listen or http):
        raise click.UsageError("the --tls options need --listen or --http")
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("--tls-cert and --tls-key go together; give both")
    if tls_client_ca and not tls_cert:
        raise click.UsageError("--tls-client-ca needs --tls-cert and --tls-key")
    if cors_origin and not http:
        raise click.UsageError("--cors-origin needs --http")
    is_unset = (
        click.get_current_context().get_parameter_source("semantic") is ParameterSource.DEFAULT
    )
    if is_unset and (semantic_model, semantic_url) != (None, None):
        raise click.UsageError("--semantic-model and --semantic-url need --semantic")
    if semantic_url is not None and semantic_model is None:
        raise click.UsageError("--semantic-url needs --semantic-model, the endpoint's name for one")
    if semantic and not index:
        raise click.UsageError("--semantic needs an index; give it to the searchers instead")
    try:
        tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
        origins = tuple(origin.strip().lower().removesuffix("/") for origin in cors_origin)
        network = Network(listen, http, origins, tls, tls_by_proxy) if listen or http else None
        placement = Placement.parse(bucket, artifacts_in)
        search_role = Role(index, search_listen, search_advertise)
        name = _DEFAULT_MODEL if semantic_model is None else semantic_model
        model = Model(name, semantic_url) if semantic else None
    except InvalidInput as error:
        raise click.UsageError(str(error)) from None

    logs.start()
    settings = Settings(
        store=store,
        links=Links(store_direct, redis),
        network=network,
        metrics=metrics,
        semantic=model,
        placement=placement,
        search_role=search_role,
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
