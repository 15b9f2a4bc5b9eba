"""The local engine's predicted time against the Ray engine's, with 19 regions and a cap that binds.

    python benchmarks/predicted_time.py

The prediction leaves out computing, so run it on a quiet machine. It takes about 3 GB of memory.
"""

from pathlib import Path

from side_by_side import verdict

import fedftrl

REGIONS = Path(__file__).parents[1] / "examples/faults/regions.toml"
CAP = ["faults.1.kind=bandwidth", "faults.1.kbit_s=10"]


def main() -> None:
    uncapped, capped = (
        fedftrl.run(REGIONS, sets=["engine.kind=local", *sets]).summary for sets in ([], CAP)
    )
    real = fedftrl.run(REGIONS, sets=CAP).summary
    predicted, took = capped["timing"]["predicted_s"], real["timing"]["rounds_s"]
    print(f"Predicted without the cap: {uncapped['timing']['predicted_s']:.1f} s")
    print(f"With it: {predicted:.1f} s predicted, and {took:.1f} s on the Ray engine")
    print(f"The same actions: {capped['actions_sha256'] == real['actions_sha256']}")
    verdict("The prediction's error, as a share", abs(predicted / took - 1), most=0.15)


if __name__ == "__main__":
    main()
