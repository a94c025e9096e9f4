"""pydantic's findings, as errors that a caller can act on."""

from pydantic import ValidationError

from timeomni.errors import InvalidInput, Malformed, TimeOmniError

MOST_FAULTS = 10_000  # listing more would take far more room than the body
_UNION_MEMBERS = ("str", "int", "float", "bool")


def explain(error: ValidationError, within: tuple[str | int, ...] = ()) -> TimeOmniError:
    """`within` is the place in the body of what was validated."""
    if error.error_count() > MOST_FAULTS:
        return too_many_faults(error.error_count())
    faults = error.errors(include_url=False, include_input=False)
    if faults[0]["type"] == "json_invalid":
        return Malformed(f"The body is not JSON: {faults[0]['msg'].removeprefix('Invalid JSON: ')}.")
    reasons: dict[str, list[str]] = {}
    for fault in faults[:8]:
        # The alternatives of a union add their own names to the path, which mean nothing to a caller.
        path = [
            part for part in (*within, *fault["loc"]) if str(part).removeprefix("constrained-") not in _UNION_MEMBERS
        ]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in path).lstrip(".")
        unknown = fault["type"] == "extra_forbidden"
        reasons.setdefault(place or "body", []).append(
            "unknown field; /docs lists the known ones" if unknown else fault["msg"].removeprefix("Value error, ")
        )
    return InvalidInput(" ".join(f"{place}: {', or '.join(texts)}." for place, texts in reasons.items()))


def too_many_faults(count: int) -> InvalidInput:
    return InvalidInput(f"body: {count:,} fields are unknown or wrong. /docs lists the known ones.")
