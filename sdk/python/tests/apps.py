"""One small site, in FastAPI and in Flask."""

import asyncio
import os
import time

import fastapi
import flask
from rig import PATIENCE_MS, lease

import weir
import weir.asgi
import weir.wsgi

client = weir.connect(os.environ["WEIR_ADDRESS"], deadline_ms=PATIENCE_MS, connect_timeout_ms=PATIENCE_MS)
# Under --preload, the workers are forked with this lease under way.
lease(client, "roomy", "preloaded")


def asgi():
    async def tenant(scope):
        return dict(scope["headers"]).get(b"x-tenant")

    app = fastapi.FastAPI()
    app.add_middleware(weir.asgi.WeirMiddleware, client=client, tenant=tenant)

    async def chunks():
        while True:
            yield "chunk\n"
            await asyncio.sleep(0.01)

    app.get("/stream")(lambda: fastapi.responses.StreamingResponse(chunks()))
    app.get("/{path:path}")(lambda path: "hello")
    return app


def wsgi():
    app = flask.Flask(__name__)
    app.wsgi_app = weir.wsgi.WeirMiddleware(app.wsgi_app, client, tenant=lambda environ: environ.get("HTTP_X_TENANT"))

    def chunks():
        while True:
            yield "chunk\n"
            time.sleep(0.01)

    app.add_url_rule("/stream", "stream", lambda: chunks())
    app.add_url_rule("/<path:path>", "hello", lambda path: "hello")
    return app
