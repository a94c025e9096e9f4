"""The bodies that a gateway writes itself: a reply's envelope, jobs, errors and the served models."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from timeomni.schema.replies import Skipped


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The series or field, the cause, and what to do.")
    code: str
    request_id: str


class Reply[Entry](BaseModel):
    id: str
    model: str
    fingerprint: str | None = Field(None, description="Of the weights that answered.")
    timings_ms: dict[str, float]
    series: list[Entry | Skipped]


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    model: str
    fingerprint: str | None = Field(None, description="Of the weights that answer it, once those are known.")
    progress: float = Field(description="The share of its series that are done.")
    expires_at: datetime = Field(description="Its deadline until it ends, and then when it is forgotten.")
    result: dict[str, Any] | None = Field(None, description="The route's usual reply.")
    error: Problem | None = None


class ServedModel(BaseModel):
    name: str
    default: bool
    default_quantiles: list[float]
    abilities: list[str] = Field(description="What it can do that not every model can.")
    limits: dict[str, int]
    fingerprints: list[str] = Field(description="Of the weights that live workers hold.")
    pinned: str | None = Field(None, description="Of the only weights that may answer, for a model given as a folder.")
    workers: dict[str, int] = Field(description="Able to work, by role.")


class Models(BaseModel):
    models: list[ServedModel]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
