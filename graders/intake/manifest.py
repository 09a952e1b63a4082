"""A submission's `manifest.json`."""

import json
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from resolvent.errors import Rejection
from resolvent.objectives import OBJECTIVES, ObjectiveName

if TYPE_CHECKING:
    from beds.bed import Bed

MAX_MANIFEST_BYTES = 64 * 1024

ALWAYS_IN_IDENTITY = {
    *("name", "bed", "entry", "claims", "epsilon", "learned", "learning_rate", "reported", "description"),
    *("kind", "features"),
}

Claim = Literal["permutation_equivariant", "bounded", "pole_free", "row_stochastic"]


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    bed: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = "shift"
    entry: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = "candidate.py"
    claims: list[Claim] = []
    epsilon: Annotated[float, Field(ge=0)] | None = None
    learned: bool = True
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    reported: dict[ObjectiveName, float] | None = None
    description: Annotated[str, StringConstraints(max_length=4000)] = ""
    kind: Literal["ranker", "open"] = "ranker"
    features: Literal["predicted"] = "predicted"
    params: dict[str, JsonValue] = {}

    @property
    def is_open(self) -> bool:
        """Whether it brings its own `fit` and `score`, and is not sealed."""
        return self.kind == "open"

    @property
    def identity(self) -> str:
        """The text that a submission's digest covers. A key that is added later counts only where it is used."""
        unused = {key for key, field in Manifest.model_fields.items() if getattr(self, key) == field.default}
        return self.model_dump_json(exclude=unused - ALWAYS_IN_IDENTITY)

    def shown(self) -> dict[str, Any]:
        """Return the keys that a verdict repeats."""
        return self.model_dump(include={"name", "kind", "learned", "description", "params"})

    @field_validator("params")
    @classmethod
    def _can_be_sent(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        try:
            msgspec.msgpack.encode(params)
            return json.loads(json.dumps(params, sort_keys=True, allow_nan=False))  # sorted, for a stable identity
        except (OverflowError, ValueError):
            raise ValueError("its numbers must be finite and fit in 64 bits, and its text must be Unicode") from None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.is_open and (self.claims or not self.learned):
            raise ValueError('nothing can be checked of an open submission\'s code, so remove "claims" and "learned"')
        if ("bounded" in self.claims) != (self.epsilon is not None):
            raise ValueError('the claim "bounded" and the key "epsilon" go together; give both or neither')
        for objective, figure in (self.reported or {}).items():
            if OBJECTIVES[objective].is_chance and not 0 <= figure <= 1:
                raise ValueError(f"the reported {objective} is {figure:g}; give it as a fraction from 0 to 1")
        return self


def read_manifest(content: bytes) -> Manifest:
    if len(content) > MAX_MANIFEST_BYTES:
        raise _refusal(f"is over the limit of {MAX_MANIFEST_BYTES // 1024} KiB")
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise _refusal(
            f"is not valid JSON, at line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON needs straight double quotes, and has no comments or trailing commas"
        ) from None
    except UnicodeDecodeError as error:
        raise _refusal(f"is not UTF-8 (byte {error.start}). Save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise _refusal("is nested too deeply, or holds a number that is too long") from None
    if not isinstance(fields, dict):
        raise _refusal('must be one JSON object, such as {"name": "my-ranker"}')
    try:
        given = {key: value for key, value in fields.items() if value is not None or key not in Manifest.model_fields}
        return Manifest.model_validate(given)
    except ValidationError as error:
        raise _refusal("is not right: " + "; ".join(map(_explain, error.errors()[:5]))) from None


def check_terms(manifest: Manifest, bed: "Bed") -> None:
    """Check the keys whose allowed values depend on the bed. Raises `Rejection`."""
    least, most = bed.terms.recipe.learning_rates
    if manifest.learning_rate is not None and not least <= manifest.learning_rate <= most:
        reason = (
            f"The learning_rate is {manifest.learning_rate:g}; on {bed.name} it must be from {least:g} to {most:g}."
        )
        raise Rejection("intake", "bad_manifest", reason)
    if others := set(manifest.reported or {}) - {bed.objective}:
        reason = (
            f"The manifest reports {min(others)}, but {bed.name} is judged on {bed.objective}. Report that or none."
        )
        raise Rejection("intake", "bad_manifest", reason)


def _refusal(problem: str) -> Rejection:
    return Rejection("intake", "bad_manifest", f"manifest.json {problem}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise _refusal(f"gives the key {key[:60]!r} twice. Keep one")
        fields[key] = value
    return fields


def _explain(error: ErrorDetails) -> str:
    problem = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return problem
    key = str(error["loc"][0])[:60]
    if error["type"] == "extra_forbidden":
        return f"the key {key!r} is unknown ({_nearest(key, list(Manifest.model_fields))})"
    if error["type"] == "missing":
        return f"the key {key!r} is required"
    if key == "claims" and error["type"] == "literal_error":
        claim = str(error["input"])[:60]
        return f"the claim {claim!r} is not one that is checked ({_nearest(claim, list(get_args(Claim)))})"
    return f"{key!r} has {error['input']!r:.60}, but {problem[0].lower()}{problem[1:]}"


def _nearest(word: str, known: list[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known)}"
