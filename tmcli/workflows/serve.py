"""This module implements `tmcli serve`, which serves a model's predictions over HTTP."""

import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from tmcli.errors import InputError, require_extra
from tmcli.inference.load import ModelInfo, Predictor
from tmcli.progress import log
from tmcli.runs.processes import cores
from tmcli.settings.inference import ServeSettings
from tmcli.settings.model_options import LoadSettings

if TYPE_CHECKING:
    from fastapi import FastAPI

TOKEN_VARIABLE = "TMCLI_TOKEN"
# On shutdown, the requests that are in progress get this long to finish.
_SECONDS_TO_FINISH = 10


@dataclass(frozen=True)
class Server:
    """A `Server` holds a loaded model and an open socket. Requests wait until `run` is called."""

    url: str
    app: "FastAPI"
    listener: socket.socket

    def as_json(self) -> dict[str, Any]:
        return {"url": self.url}

    def run(self) -> None:
        """Answer requests until the process is interrupted."""
        import uvicorn

        config = uvicorn.Config(
            self.app, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH
        )
        with self.listener:
            uvicorn.Server(config).run([self.listener])


def serve(settings: ServeSettings) -> Server:
    """Open the port and load the model, and return a server that is ready to run."""
    for module in ("fastapi", "fastapi_offline", "uvicorn"):
        require_extra("serve", module)
    from tmcli.inference.server.app import application
    from tmcli.inference.server.hosts import OwnHostsOnly

    token = _token()
    info = ModelInfo.find(settings.model, settings.trust_remote_code)
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(_open_socket(settings))
        # torch spreads one request over the cores by itself.
        workers = cores() if info.is_exported else 1
        app = application(Predictor(info, LoadSettings.of(settings)), settings, token, workers)
        host, port = listener.getsockname()[:2]
        # Beyond loopback, the server's valid host names are known only if --allow-host gives them.
        if ip_address(host).is_loopback or settings.allow_host:
            app.add_middleware(OwnHostsOnly, allowed=[settings.host, host, *settings.allow_host])
        if not token and not ip_address(host).is_loopback:
            log.warning(f"Anyone who can reach this machine can use it. Set {TOKEN_VARIABLE}.")
        # An IPv6 address needs brackets in a URL.
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info(f"Task     {info.task}")
        log.info(
            f"Limits   {settings.max_body:,} bytes and {settings.max_inputs:,} texts a request, "
            f"{settings.max_queue:,} requests at once; {'a' if token else 'no'} token"
        )
        if settings.log:
            log.info(f"Log      {settings.log}, which will hold the texts of all requests")
        log.info(f"Serving  {url} (Ctrl-C stops it)")
        on_failure.pop_all()
    return Server(url, app, listener)


def _token() -> str | None:
    """Return the bearer token that HTTP clients must send, or None if `TMCLI_TOKEN` is not set.

    Raise an `InputError` if that environment variable has spaces or non-ASCII characters, or is
    empty. An empty value is probably a mistake in a script, and must not turn off authentication.
    """
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
        raise InputError(
            f"{TOKEN_VARIABLE} is empty, or has spaces or non-ASCII characters. Correct it or "
            "unset it."
        )
    return token


def _open_socket(settings: ServeSettings) -> socket.socket:
    """Return a socket that listens on --host and --port.

    It is opened here, and not by uvicorn, so that a busy port is reported before the model loads.
    """
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {settings.host}:{settings.port}: {error}. Give another --port or "
            "--host."
        ) from None
    # Connections inherit this. Without it, each answer on a keep-alive connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
