"""What the property tests share. conftest.py has Hypothesis's settings."""

import os

from hypothesis import settings
from hypothesis import strategies as st

ANY_BYTE = st.integers(0, 255)


def examples(count):
    """Settings for a test of this many examples. MORE_EXAMPLES=20 makes every such search 20 times as long."""
    return settings(max_examples=count * int(os.environ.get("MORE_EXAMPLES", 1)))


@st.composite
def damaged(draw, content, most_changes, byte=ANY_BYTE, within=None):
    """The content with some of its bytes replaced, anywhere or among the first `within`."""
    changed = bytearray(content)
    places = st.integers(0, len(content[:within]) - 1)
    for place, value in draw(st.lists(st.tuples(places, byte), min_size=1, max_size=most_changes)):
        changed[place] = value
    return bytes(changed)
