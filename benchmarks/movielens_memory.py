"""Peak memory and time to load a generated MovieLens set, as a folder and as a zip.

    python benchmarks/movielens_memory.py [--ratings 30000000]

Like `ml-latest`, the set has 20 genres, and about 4,000 heavy users who have rated them all.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.environments.movielens import MovieLens

MOVIES = 80_000
GENRES = 20
ROWS_AT_ONCE = 1_000_000
ROUNDS = 3000


def generate(folder: Path, ratings: int) -> None:
    draws = np.random.default_rng(0)
    folder.mkdir()
    # Every movie has two common genres. Only the first hundred have the rare one too.
    genres = [
        "|".join(f"genre{genre}" for genre in draws.choice(GENRES - 1, 2, replace=False))
        + ("|rare" if movie < 100 else "")
        for movie in range(MOVIES)
    ]
    movies = pl.DataFrame({"movieId": range(MOVIES), "title": "A title", "genres": genres})
    movies.write_csv(folder / "movies.csv")
    with (folder / "ratings.csv").open("wb") as file:
        for first in range(0, ratings, ROWS_AT_ONCE):
            rows = np.arange(first, min(ratings, first + ROWS_AT_ONCE))
            # Of each 7,500 ratings, one heavy user makes 1,500 and 75 others make 80 each.
            batch, place = np.divmod(rows, 7500)
            columns = {
                "userId": 76 * batch + np.maximum(0, (place - 1420) // 80),
                "movieId": np.where(place == 0, 0, draws.integers(100, MOVIES, len(rows))),
                "rating": draws.integers(1, 11, len(rows)) / 2,
                "timestamp": draws.integers(800_000_000, 1_700_000_000, len(rows)),
            }
            pl.DataFrame(columns).write_csv(file, include_header=first == 0)
    packed = folder.with_suffix(".zip")
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in folder.iterdir():
            archive.write(path, f"{folder.name}/{path.name}")


def load(path: Path) -> None:
    start = time.perf_counter()
    source = MovieLens(path)
    sizes = source.sizes()
    everyone = np.arange(sizes.agents or 0)
    environment = source.build(everyone, ROUNDS, seed=0)
    environment.global_losses()
    environment.stream(everyone)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(
        f"{path.name}: {sizes.agents} agents, {sizes.arms} arms, "
        f"{time.perf_counter() - start:.0f} s, peak {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ratings", type=int, default=30_000_000)
    ratings = parser.parse_args().ratings
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "ml-generated"
        steps = (generate, folder, ratings), (load, folder), (load, folder.with_suffix(".zip"))
        # A process for each step, so that each peak is its own.
        for step, *arguments in steps:
            process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(1)


if __name__ == "__main__":
    main()
