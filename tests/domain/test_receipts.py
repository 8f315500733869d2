"""The last look at a reply's claims."""

import pytest

from turnledger.domain.blocks import Receipt, Reply
from turnledger.domain.errors import Defect
from turnledger.domain.receipts import check_claims


def citing(*events):
    fields = {"type": "receipt", "text": "Done.", "event": "done", "case": ("order", "381"), "revision": 2}
    return Reply(turn_id="t", blocks=[Receipt(id=f"r{id}", event_ids=[id], **fields) for id in events])


@pytest.mark.parametrize("events", [("a", "c"), ("a", "a")])
def test_each_receipt_needs_an_event_of_its_own_that_was_read_back(events):
    check_claims(citing("a", "b"), ["a", "b"])
    with pytest.raises(Defect):
        check_claims(citing(*events), ["a", "b"])
