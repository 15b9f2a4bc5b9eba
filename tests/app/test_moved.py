from importlib import import_module

import pytest

from fedftrl.moved import MOVED


@pytest.mark.parametrize(("earlier", "now"), MOVED.items())
def test_an_earlier_name_imports_the_same_module(earlier, now):
    assert import_module(earlier) is import_module(now)
