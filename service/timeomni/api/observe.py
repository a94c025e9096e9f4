"""Around every request: its id, its log line, its latency, and a problem document if it crashes."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from timeomni import metrics
from timeomni.api import problems
from timeomni.errors import TimeOmniError
from timeomni.logs import log

_PLAIN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_QUIET_ROUTES = ("/healthz", "/readyz", "/metrics")


class Observe:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if _PLAIN_ID.fullmatch(offered) else secrets.token_hex(8)
        state = scope.setdefault("state", {})
        state.update(request_id=request_id, model="")
        started, status = time.perf_counter(), 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            log(logging.ERROR, "a request crashed", error, request_id=request_id)
            if not status:
                crash = TimeOmniError(f"The service failed. Its logs have more under request id {request_id}.")
                await problems.respond(crash, request_id)(scope, receive, send_with_id)
        seconds, route = time.perf_counter() - started, getattr(scope.get("route"), "path", "other")
        if route not in _QUIET_ROUTES:
            metrics.REQUEST_SECONDS.labels(route, state["model"], status).observe(seconds)
            fields = {"request_id": request_id, "method": scope["method"], "route": route, "status": status}
            log(logging.INFO, "request", None, model=state["model"], ms=round(seconds * 1000, 2), **fields)
