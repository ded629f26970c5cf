"""The routes for other systems. A request is authenticated by its signature, and takes no token."""

from __future__ import annotations

from functools import partial

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response

import tenure
from tenure.federation import Border
from tenure.web.services import log

_MOST_AT_ONCE = 32


def router_for(border: Border) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    threads = CapacityLimiter(_MOST_AT_ONCE)  # their own, so that peers' slow calls never hold up the API

    @router.post("/peer/{route}")
    async def peer(route: str, request: Request) -> Response:
        handle = partial(border.handle, f"/peer/{route}", dict(request.headers), await request.body())
        try:
            reply = await run_sync(handle, limiter=threads)
        except tenure.TenureError as error:  # it may name the store or the key's file, and anyone can ask
            log.warning("A peer's request couldn't be answered: %s", error)
            return Response(status_code=503)
        return Response(reply.body, reply.status, reply.headers)

    return router
