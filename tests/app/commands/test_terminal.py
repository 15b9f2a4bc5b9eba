import pytest

from fedftrl.commands.terminal import closing_summary
from support import local

LIE = {"kind": "lie", "agents": [1], "how": "flip"}
LEAVE = {"kind": "leave", "agents": [2], "round": 3}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({}, "is best for all."),
        ({"topology": {"kind": "ring", "directed": True}}, "(ring, directed)"),
        ({"topology": {"kind": "ring", "redraw_every": 2}}, "(ring, changing)"),
        ({"faults": [LIE]}, "only the honest agents\n"),
        ({"faults": [LIE, LEAVE]}, "is best for the honest agents present."),
    ],
)
def test_the_summary_says_what_the_links_were_and_who_was_counted(spec, said):
    assert said in closing_summary(local({"rounds": 5} | spec))
