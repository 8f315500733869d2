import pickle
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from turnledger import InvalidInput
from turnledger.testing import Clock


def test_it_stands_still_until_advanced_and_an_hour_is_an_hour_across_a_clock_change():
    clock = Clock(datetime(2030, 3, 31, 1, tzinfo=ZoneInfo("Europe/Rome")))
    assert clock() == clock() == datetime(2030, 3, 31, 0, tzinfo=UTC)
    assert clock.advance(timedelta(hours=1), hours=2) == clock() == datetime(2030, 3, 31, 3, tzinfo=UTC)


def test_a_pickled_copy_moves_with_the_original_and_outlives_it():
    clock = Clock()
    copy = pickle.loads(pickle.dumps(clock))
    later = clock.advance(days=1)
    assert copy() == later
    del clock
    assert copy.advance(days=1) == copy() == later + timedelta(days=1)


def test_a_time_with_no_zone_is_refused():
    with pytest.raises(InvalidInput, match="time zone"):
        Clock(datetime.fromisoformat("2030-01-01"))
