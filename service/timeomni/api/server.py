"""Starting each kind of process. SIGTERM lets requests and batches in hand finish first."""

import gc

import uvicorn
from fastapi import FastAPI

from timeomni import logs
from timeomni.api.access import check_bind
from timeomni.api.app import gateway_app, worker_app
from timeomni.errors import InvalidInput
from timeomni.models.catalogue import served_models
from timeomni.pipeline.broker import Broker
from timeomni.pipeline.memory_broker import MemoryBroker
from timeomni.pipeline.messages import ROLES, Stage
from timeomni.pipeline.node import Node
from timeomni.settings import Settings, load_settings


def all_in_one(settings: Settings) -> FastAPI:
    return gateway_app(Node(settings, served_models(settings), MemoryBroker(), list(Stage)))


def run_all(host: str, port: int) -> None:
    settings = load_settings()
    check_bind(host, settings)
    listen(all_in_one(settings), host, port, settings)


def run_gateway(host: str, port: int) -> None:
    settings = load_settings()
    check_bind(host, settings)
    listen(gateway_app(Node(settings, served_models(settings), redis_broker(settings), ())), host, port, settings)


def run_worker(role: str, host: str, port: int) -> None:
    settings = load_settings()
    listen(
        worker_app(Node(settings, served_models(settings), redis_broker(settings), ROLES[role])), host, port, settings
    )


def redis_broker(settings: Settings) -> Broker:
    from timeomni.pipeline.redis_broker import RedisBroker

    url = settings.redis_url.get_secret_value() if settings.redis_url else ""
    try:
        return RedisBroker(url, settings.takeover_s)
    except ValueError:  # its text may quote the password
        raise InvalidInput(
            "Set TIMEOMNI_REDIS_URL to a URL such as redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS."
        ) from None


def listen(app: FastAPI, host: str, port: int, settings: Settings) -> None:
    logs.configure(settings.log_level)
    gc.freeze()  # or each full collection walks all that was imported, and stalls a request
    uvicorn.run(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than load balancers keep theirs
        timeout_graceful_shutdown=round(settings.sync_timeout_s) + 5,
    )
