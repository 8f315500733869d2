"""A workflow for each service of a Schema-Guided Dialogue schema, generated at run time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, create_model

from turnledger import App, CardText, Event, Preview, Propose, Risk, Send, Stored, Workflow

DONT_CARE = "dontcare"
SERVICE = "service"
# Slots have names such as "from", which cannot be those of fields.
PREFIX = "slot_"

Values = dict[str, str]


class Request(BaseModel):
    """A generated subclass adds a field for each slot."""

    intent: str | None = None
    offer: Values = {}


class Noted(Event, name="noted"):
    values: Values

    def receipt(self) -> str:
        return f"Noted. {spelled(self.values)}"


class Offered(Event, name="offered"):
    values: Values

    def receipt(self) -> str:
        return f"The service offers this. {spelled(self.values)}"


class Sent(Event, name="sent"):
    def receipt(self) -> str:
        return "The request was sent."


class Succeeded(Event, name="succeeded"):
    result: Values

    def receipt(self) -> str:
        return f"Done. {spelled(self.result)}"


class Declined(Event, name="declined"):
    def receipt(self) -> str:
        return "The service could not do that."


def lines(values: Mapping[str, str]) -> list[str]:
    return [f"{slot}: {value};" for slot, value in sorted(values.items())]


def spelled(values: Mapping[str, str]) -> str:
    return " ".join(lines(values))


def build(schema: Sequence[Mapping[str, Any]]) -> App:
    return App(*map(_workflow, schema))


def _workflow(service: Mapping[str, Any]) -> Workflow[Any]:
    fields: dict[str, Any] = {PREFIX + slot["name"]: (str | None, None) for slot in service["slots"]}
    workflow = Workflow(service["service_name"], create_model("Request", __base__=Request, **fields))
    calls = {intent["name"]: intent for intent in service["intents"] if intent["is_transactional"]}
    selected = {slot for intent in calls.values() for slot in intent["required_slots"]}

    @workflow.operation(risk=Risk.REVERSIBLE_LOW_RISK)
    def inform(
        request: Request, values: Values, intent: str | None = None, select: bool = False
    ) -> list[Noted | Propose]:
        """Note what the user wants, and ask to confirm it once nothing is missing."""
        if select:
            values = {slot: value for slot, value in request.offer.items() if slot in selected} | values
        _keep(request, values)
        request.intent = intent or request.intent
        call = calls.get(request.intent)
        if call and all(getattr(request, PREFIX + slot) for slot in call["required_slots"]):
            return [Noted(values=values), Propose(call["name"])]
        return [Noted(values=values)]

    @workflow.operation(via="outside")
    def offered(request: Request, values: Values) -> Offered:
        """Record the search result that the service has put forward."""
        request.offer = values
        return Offered(values=values)

    @workflow.operation(via="outside")
    def answered(
        request: Request, intent: str, result: Values | None = None, counter_offer: Values | None = None
    ) -> list[Succeeded | Declined | Propose]:
        """Record how a call ended."""
        if result is not None:
            return [Succeeded(result=result)]
        if not counter_offer:
            return [Declined()]
        takes = {*calls[intent]["required_slots"], *calls[intent]["optional_slots"]}
        changes = {PREFIX + slot: value for slot, value in counter_offer.items() if slot in takes}
        return [Declined(), Propose(intent, changes)]

    for name, call in calls.items():
        defaults = dict.fromkeys(call["required_slots"], ...) | call["optional_slots"]
        fields = {PREFIX + s: (Annotated[str, Stored(PREFIX + s)], value) for s, value in defaults.items()}
        workflow.operation(
            name=name, description=call["description"], arguments=create_model(name, **fields), card=_card
        )(_call(name))
    return workflow


def _call(intent: str) -> Callable[..., tuple[Sent, Send]]:
    def call(request: Request, arguments: BaseModel) -> tuple[Sent, Send]:
        parameters = _parameters(arguments.model_dump())
        _keep(request, parameters)
        return Sent(), Send(SERVICE, {"method": intent, "parameters": parameters}, answer="answered")

    return call


def _card(preview: Preview[Any]) -> CardText:
    return CardText("Go ahead?", lines(_parameters(preview.arguments)))


def _parameters(arguments: Mapping[str, str]) -> Values:
    return {name.removeprefix(PREFIX): value for name, value in arguments.items() if value != DONT_CARE}


def _keep(request: Request, values: Values) -> None:
    for slot, value in values.items():
        setattr(request, PREFIX + slot, value)
