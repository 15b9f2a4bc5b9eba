import shutil

import numpy as np
import pytest

import fedftrl
from support import ROOT


@pytest.mark.ray
def test_a_run_interrupted_on_ray_resumes_with_the_flood_that_it_began_with(tmp_path):
    stored = ROOT / "tests/app/format-1/unfinished-ray"
    resumed = fedftrl.resume(shutil.copytree(stored, tmp_path / "run"))
    whole = fedftrl.run(stored / "spec.toml", sets=["engine.kind=local", "algorithm.records=flood"])
    np.testing.assert_array_equal(resumed.actions, whole.actions)
    assert resumed.links.equals(whole.links)
    assert resumed.summary["records"] == "flood"
    assert resumed.summary["traffic"]["payload_bytes"] == 33_752  # as its own release counted
