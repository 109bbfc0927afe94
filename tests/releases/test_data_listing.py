import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from composerkit.core.data.names import is_under
from composerkit.releases import data_listing
from composerkit.storage import open_store

NAMES = st.lists(st.sampled_from(["a", "a-b", "a_b", "b"]), min_size=1, max_size=3).map(
    lambda p: "/".join(["data", *p])
)


def clash(one, other):
    return is_under(one, other) or is_under(other, one)


@settings(max_examples=60)
@given(st.lists(NAMES, max_size=20), st.sets(NAMES, min_size=1, max_size=4), st.sampled_from([1, 64]))
def test_a_name_and_all_that_is_in_its_way_are_found_however_crowded(written, asked, corners):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(data_listing, "SPARE", 1)
        patch.setattr(data_listing, "MOST_CORNERS", corners)
        store, there = open_store(folder), set()
        for name in written:
            if not any(clash(name, other) for other in there):
                there.add(store.write_bytes(name, b"x").name)
        found = data_listing.list_data(store, asked)
    assert {name for name in there if any(clash(name, each) for each in asked)} <= found.keys() <= there
    assert {name for name, stored in found.items() if stored.crc32c} == asked & there
