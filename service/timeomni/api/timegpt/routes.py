"""The client's routes. They share the keys, limits and admission of /v1."""

import pickle
from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter, Request
from starlette.responses import Response

from timeomni.api import intake
from timeomni.api.access import Owner
from timeomni.api.bodies import Body, copied
from timeomni.api.exchange import Envelope, Exchange
from timeomni.api.pricing import chosen
from timeomni.api.timegpt import calls
from timeomni.api.timegpt.history import over_history
from timeomni.api.timegpt.zstd import decoded
from timeomni.api.validating import validated
from timeomni.errors import NotFound, TooLarge
from timeomni.pipeline.dispatch import Order
from timeomni.settings import Settings
from timeomni.tasks.intake import too_many_series

INPUT_SIZE = 16_384  # the client cuts each history to this many steps, and no model looks further back
CALLS: dict[str, type[calls.Call]] = {
    "forecast": calls.Forecast,
    "cross_validation": calls.CrossValidation,
    "anomaly_detection": calls.Anomalies,
    "online_anomaly_detection": calls.OnlineAnomalies,
}

router = APIRouter(include_in_schema=False)


@router.get("/validate_api_key")
async def validate_api_key(owner: Owner) -> dict[str, str]:
    return {"detail": "The API key is valid."}


@router.get("/model_params")
async def model_params(request: Request, owner: Owner, model: str) -> dict[str, Any]:
    served = chosen(request.app.state.node.models, calls.our_model(model))
    return {"detail": {"input_size": INPUT_SIZE, "horizon": served.limits.horizon}}


@router.get("/v2/models")
async def list_models(request: Request, owner: Owner) -> dict[str, Any]:
    return {"models": [{"name": name} for name in request.app.state.node.models]}


def _serving(kind: type[calls.Call]) -> Any:
    async def serve(request: Request, owner: Owner) -> Response:
        exchange: Exchange = request.app.state.exchange
        try:
            order, call = await exchange.read(decoded(request), owner, partial(_ordered, kind), waits=True)
            return await exchange.answer(request, owner, order, partial(_translated, call), len(call))
        except TooLarge as error:
            raise TooLarge(f"{error} In the nixtla client, `num_partitions` splits a request.") from None

    return serve


def _ordered(kind: type[calls.Call], envelope: Envelope, body: Body, settings: Settings) -> tuple[Order, bytes]:
    """The order, and the call pickled. It may hold millions of numbers, so it is opened only to word the reply."""
    if outline := intake.outlined(body, pricer := envelope.pricer(kind.task, settings)):
        pricer.check(validated(kind, outline.options).request(), outline.sizes)
    call = validated(kind, copied(body))
    count, most = len(call.series.sizes), 16 * settings.max_series  # counted before each becomes an object
    if count > settings.max_series:
        raise too_many_series(count, settings)
    if count * (1 + len(call.series.X or ())) > most:
        raise TooLarge(f"The body holds more than the limit of {most:,} series and covariates.")
    plan = intake.plan(call.task, call.request(), envelope.models, settings, envelope.request_id)
    if isinstance(call, calls.CrossValidation) and call.full_history:
        plan = over_history(plan, settings)
    call.series.X = call.series.X_future = None  # the plan has them, in a fraction of the room
    return envelope.order(plan), pickle.dumps(call)


def _translated(call: bytes, parts: list[bytes]) -> Response:
    reply = pickle.loads(call).reply(orjson.loads(b"".join(parts))["series"])
    return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


for _name, _kind in CALLS.items():
    router.add_api_route(f"/v2/{_name}", _serving(_kind), methods=["POST"])


@router.get("/usage")
@router.api_route("/v2/{rest:path}", methods=["GET", "POST", "DELETE"])
async def unsupported(request: Request, owner: Owner) -> None:
    raise NotFound(
        f"{request.method} {request.url.path[:80]} is not supported. Of TimeGPT's calls, this service answers the "
        f"blocking forms of {', '.join(CALLS)}."
    )
