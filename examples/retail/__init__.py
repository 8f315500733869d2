"""A shop's service desk, on ordinary relational tables: `turnledger chat --app examples.retail:app`.

Its rules are those of the retail policy in tau-bench (Sierra Research, MIT).
"""

from examples.retail.customers import customers
from examples.retail.orders import order_workflow
from examples.retail.records import Catalogue
from examples.retail.sample import CATALOGUE, seed
from turnledger import App


def shop(catalogue: Catalogue) -> App:
    return App(order_workflow(catalogue), customers)


app = shop(CATALOGUE)

__all__ = ["app", "seed", "shop"]
