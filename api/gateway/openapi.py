"""The OpenAPI document: what FastAPI finds, and what the door and the turn route handle themselves."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    """Describes a body that its route parses itself. `document` must be given the model too."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def document(app: FastAPI, *unseen: type[BaseModel]) -> dict[str, Any]:
    found = get_openapi(
        title=app.title, version=app.version, routes=app.routes, separate_input_output_schemas=False
    )
    _, more = models_json_schema(
        [(model, "validation") for model in unseen], ref_template="#/components/schemas/{model}"
    )
    components = found["components"]
    components["schemas"] = dict(sorted((more["$defs"] | components["schemas"]).items()))
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}}
    for path in found["paths"].values():
        for operation in path.values():
            operation.setdefault("security", [{"token": []}])
    return found
