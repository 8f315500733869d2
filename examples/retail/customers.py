"""The customer's own record: an address and payment methods."""

from examples.retail.events import AddressChanged
from examples.retail.records import Address, Customer
from examples.retail.tables import CustomerTables
from turnledger import Confirmation, Risk, Workflow

ADDRESS_QUESTIONS = {"address1": "What is the street and number?", "zip": "What is the zip code?"}

customers = Workflow(
    "customer",
    Customer,
    label=lambda customer: f"{customer.first_name} {customer.last_name}",
    owner=lambda customer: customer.user_id,
    snapshots=CustomerTables(),
)


@customers.operation(
    risk=Risk.SENSITIVE_DATA_CHANGE,
    confirmation=Confirmation.REVIEW_CARD,
    arguments=Address,
    asks=ADDRESS_QUESTIONS,
    says=["change my address", "change my address to {address1} in {city} state {state} zip {zip}"],
)
def change_address(customer: Customer, address: Address) -> AddressChanged | None:
    """Change the default address."""
    if address == customer.address:
        return None
    customer.address = address
    return AddressChanged(address=address)


@customers.query(says=["show my payment methods", "what is my gift card balance"])
def payment_methods(customer: Customer) -> str:
    """List the payment methods, with each gift card's balance."""
    return "\n".join(
        str(method) if method.balance is None else f"{method}: ${method.balance:,.2f}"
        for method in customer.payment_methods.values()
    )
