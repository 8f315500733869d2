import json
import re


def test_blocks_are_a_discriminated_union(gateway):
    block = gateway.openapi()["components"]["schemas"]["Reply"]["properties"]["blocks"]["items"]
    assert block["discriminator"]["propertyName"] == "type"
    kinds = {"transition", "answer", "receipt", "artifact", "notice", "card", "ask"}
    assert block["discriminator"]["mapping"].keys() == kinds


def test_the_turn_route_is_described_although_it_parses_its_own_request(gateway):
    document = gateway.openapi()
    turn = document["paths"]["/v1/conversations/{id}/turns"]["post"]
    assert [parameter["name"] for parameter in turn["parameters"]] == ["id", "Idempotency-Key"]
    assert turn["responses"]["200"]["content"].keys() == {"application/json", "text/event-stream"}
    assert "Retry-After" in turn["responses"]["429"]["headers"]
    fields = document["components"]["schemas"]["NewTurn"]["properties"].keys()
    assert fields >= {"text", "acts", "click", "locale", "timezone", "effort"}


def test_every_reference_leads_to_a_schema_and_every_error_is_a_problem(gateway):
    document = gateway.openapi()
    named = set(re.findall(r"#/components/schemas/([^\"]+)", json.dumps(document)))
    assert named == document["components"]["schemas"].keys()
    assert "HTTPValidationError" not in named
