"""This module refuses requests that a web page on another site could have made.

By DNS rebinding, a page can point its own host name at 127.0.0.1 and then read this server's
answers. Its requests still carry that name, in `Host` and in `Origin`.
"""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tmcli.errors import listed


class OwnHostsOnly:
    """This ASGI middleware refuses a request whose `Host` or `Origin` names another machine.

    It admits loopback addresses, `localhost` and its subdomains, and the names in `allowed`.
    """

    def __init__(self, app: ASGIApp, allowed: Iterable[str]) -> None:
        self.app = app
        self.allowed = {host_name(address) for address in allowed} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        for header in ("Host", "Origin"):
            for value in headers.getlist(header):
                name = host_name(value)
                if not self._admits(name):
                    advice = (
                        f"The request's {header} is {listed([value])}, which is not this machine. "
                        "If that is your proxy, start the server with "
                        f"--allow-host {name or 'NAME'}"
                    )
                    await JSONResponse({"detail": advice}, 403)(scope, receive, send)
                    return
        await self.app(scope, receive, send)

    def _admits(self, name: str) -> bool:
        with suppress(ValueError):
            if ip_address(name).is_loopback:
                return True
        return name in self.allowed or name == "localhost" or name.endswith(".localhost")


def host_name(address: str) -> str:
    """Return the host name in a URL or in `NAME:PORT`, or an empty string if there is none."""
    try:
        name = urlsplit(address if "://" in address else f"//{address}").hostname
    except ValueError:
        return ""
    # A sandboxed page has the origin "null", and any site can make such a page.
    return "" if name in (None, "null") else str(name).rstrip(".")
