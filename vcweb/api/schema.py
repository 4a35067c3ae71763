"""The parts of the OpenAPI description that serializers do not give."""

from typing import Any

import msgspec
from django import forms
from drf_spectacular.utils import OpenApiParameter

from scheduler_core.objects.wire import Json

_PREFIX = "Answer"
_components: Json = {}
_REFUSALS = {
    "400": "Bad input, with messages under the name of each field.",
    "401": "There is no valid token or sign-in.",
    "403": "The person lacks the role.",
    "404": "There is no such thing, or it is in a queue whose jobs the person may not see.",
    "415": "The body is not JSON.",
    "429": "The person has asked for too many previews.",
    "503": "The cluster, the scheduler or the database does not answer.",
}


def described(answer: Any) -> Json:
    """The schema of a msgspec type, so that an answer's shape is written down once."""
    template = f"#/components/schemas/{_PREFIX}{{name}}"
    (schema,), components = msgspec.json.schema_components([answer], ref_template=template)
    _components.update({_PREFIX + name: each for name, each in components.items()})
    return schema


def page_of(item: Any) -> Json:
    link = {"type": ["string", "null"]}
    fields = {"count": {"type": "integer"}, "next": link, "previous": link}
    return {"type": "object", "properties": fields | {"results": described(list[item])}}


def parameters_of(form: type[forms.Form]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(
            name,
            int if isinstance(field, forms.IntegerField) else str,
            required=field.required,
            description=str(field.help_text),
        )
        for name, field in form.base_fields.items()
    ]


def complete(result: Json, **_: object) -> Json:
    result["components"]["schemas"].update(_components)
    body = {"application/json": {"schema": {"type": "object"}}}
    for operation in (each for path in result["paths"].values() for each in path.values()):
        for status, meaning in _REFUSALS.items():
            operation["responses"].setdefault(status, {"description": meaning, "content": body})
    return result
