from functools import partial

import pytest

from tests.shop import app
from turnledger import SetupError, connect, start
from turnledger.testing import run_in_process


@pytest.mark.parametrize("opening", [partial(start, app), partial(connect), partial(run_in_process, app, "")])
async def test_a_wrong_way_to_get_a_client_names_the_right_one(opening):
    right = f"async with {opening.func.__name__}"
    with pytest.raises(SetupError, match=right):
        await opening()
    with pytest.raises(SetupError, match=right), opening():
        pass


async def test_an_app_given_to_connect_is_pointed_to_start():
    with pytest.raises(SetupError, match=r"use start\(app\)"):
        async with connect(app):
            pass
