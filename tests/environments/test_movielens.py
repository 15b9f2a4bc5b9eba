import shutil

import numpy as np
import pytest

from fedftrl.base.errors import InputError
from fedftrl.environments import movielens
from fedftrl.environments.movielens import MovieLens
from support import pulled, shared

MOVIES = """movieId,title,genres
1,"Good, the Bad (1966)",Western|Drama
2,Two,Drama
3,Three,Drama
4,Four,(no genres listed)
"""
RATINGS = """userId,movieId,rating,timestamp
10,3,5.0,100
10,2,0.5,100
10,1,3.0,50
9,1,4.5,7
9,4,1.0,8
8,2,4.0,1
"""


def folder(parent, movies=MOVIES, ratings=RATINGS):
    path = parent / "ml"
    path.mkdir()
    for name, text in (("movies.csv", movies), ("ratings.csv", ratings)):
        if text is not None:
            (path / name).write_bytes(text.encode())
    return path


def observed(source, rounds):
    """(T, V, K), as the agents' own streams give it."""
    sizes = source.sizes()
    environment = source.build(np.arange(sizes.agents), rounds, 0)
    losses = np.empty((rounds, sizes.agents, sizes.arms))
    for t, v, k in np.ndindex(losses.shape):
        losses[t, v, k] = pulled(environment.stream(np.array([v])), t + 1, np.array([k]))[0]
    assert environment.global_losses() == pytest.approx(losses.mean(axis=1))
    return losses


def test_agents_are_the_users_who_rated_every_genre_in_order_of_id(tmp_path):
    path = folder(tmp_path)
    assert MovieLens(path).sizes().agent_names == ("9", "10")
    with_unlisted = MovieLens(path, unlisted=True).sizes()
    assert (with_unlisted.agent_names, with_unlisted.arms) == (("9",), 3)


@pytest.mark.parametrize(
    ("rounds", "drama"), [(2, [0.5, 1]), (3, [0.5, 1, 0.1]), (7, [0.5, 0.5, 1, 1, 0.1, 0.1, 0.1])]
)
def test_ratings_take_turns_by_time_and_then_by_movie(tmp_path, rounds, drama):
    losses = observed(MovieLens(folder(tmp_path)), rounds)
    assert losses[:, 1, 0] == pytest.approx(drama)
    assert losses[:, 0] == pytest.approx(0.2)


def test_a_zip_with_an_inner_folder_reads_like_the_folder(tmp_path):
    path = folder(tmp_path)
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "ml")
    packed = MovieLens(tmp_path / "packed.zip")
    assert np.array_equal(observed(packed, 4), observed(MovieLens(path), 4))


@pytest.mark.parametrize("block", [1, 20, 1000])
def test_blocks_line_endings_and_empty_rows_change_nothing(tmp_path, monkeypatch, block):
    monkeypatch.setattr(movielens, "_BLOCK_BYTES", block)
    ratings = "\ufeff" + RATINGS.replace("\n", "\r\n\r\n").replace(",5.0", ", 5.0")
    losses = observed(MovieLens(folder(tmp_path, ratings=ratings)), 3)
    assert losses[:, 1, 0] == pytest.approx([0.5, 1, 0.1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"movies": None}, "movies.csv: no such file"),
        ({"ratings": None}, "ratings.csv: no such file"),
        (
            {"movies": MOVIES.replace("genres\n", "tags\n")},
            "line 1: .* movieId and genres",
        ),
        ({"movies": MOVIES + "2,Again,Drama\n"}, "line 6: movie 2 is listed twice"),
        ({"ratings": RATINGS.replace("rating", "stars")}, "line 1: there is no column rating"),
        ({"ratings": RATINGS.replace("4.0", "7")}, "line 7: the rating is '7'"),
        ({"ratings": RATINGS.replace("4.0", "NaN")}, "line 7: the rating is 'NaN'"),
        ({"ratings": RATINGS.replace("4.0", "4,5")}, "line 7: '1' is in a column that has no"),
        ({"ratings": RATINGS + "\n8,2"}, "line 9: the rating is empty"),
        ({"ratings": RATINGS + "8,99,1,1\n"}, "line 8: movie '99' is not in movies.csv"),
        ({"ratings": RATINGS + '8,"2,1,1\n'}, "stray quotation mark"),
        ({"ratings": RATINGS.splitlines()[0]}, "there are no ratings"),
        ({"movies": MOVIES + "5,Five,War\n"}, r"no user rated all 3 genres \(the most is 2\)"),
    ],
)
def test_a_bad_folder_is_refused_with_place_and_cause(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(movielens, "_BLOCK_BYTES", 40)
    with pytest.raises(InputError, match=message):
        MovieLens(folder(tmp_path, **files)).sizes()


def test_a_file_that_is_no_zip_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither a MovieLens folder nor a whole zip"):
        MovieLens(folder(tmp_path) / "ratings.csv").sizes()


@pytest.mark.parametrize(
    ("unlisted", "agents", "arms", "regret"), [(False, 108, 19, 190.7315), (True, 14, 20, 255.4232)]
)
def test_ml_latest_small_has_its_known_figures(unlisted, agents, arms, regret):
    source = MovieLens(shared("data/ml-latest-small"), unlisted)
    assert (source.sizes().agents, source.sizes().arms) == (agents, arms)
    environment = source.build(np.arange(agents), 3000, 0)
    totals = environment.global_losses().sum(axis=0)
    assert environment.arm_names[totals.argmin()] == "Film-Noir"
    assert totals.mean() - totals.min() == pytest.approx(regret, abs=5e-5)


def test_1m_reads_like_the_same_ratings_as_csv(tmp_path):
    old = tmp_path / "ml-1m"
    old.mkdir()
    movies = "1::Léon: One (1994)::Western|Drama\n2::Two::Drama\n3::Three::Drama\n4::Four::\n"
    (old / "movies.dat").write_text(movies, "latin-1")
    (old / "ratings.dat").write_text(RATINGS.partition("\n")[2].replace(",", "::"))
    expected = observed(MovieLens(folder(tmp_path)), 4)
    packed = shutil.make_archive(old, "zip", tmp_path, "ml-1m")
    assert np.array_equal(observed(MovieLens(old), 4), expected)
    assert np.array_equal(observed(MovieLens(tmp_path / packed), 4), expected)
    assert MovieLens(old).files() == [old / "movies.dat", old / "ratings.dat"]


def test_100k_has_its_genres_as_flags(tmp_path):
    def movie(number, *genres):
        flags = "|".join(str(int(genre in genres)) for genre in range(19))
        return f"{number}|Misérables (1995)|01-Jan-1995||url|{flags}\n"

    (tmp_path / "u.item").write_text(movie(1, 1, 18) + movie(2, 10) + movie(3, 0), "latin-1")
    (tmp_path / "u.data").write_text("7\t1\t5\t10\n7\t2\t1\t11\n7\t3\t3\t12\n8\t1\t2\t9\n")
    source = MovieLens(tmp_path)
    assert source.build(np.arange(1), 1, 0).arm_names == ("Action", "Film-Noir", "Western")
    assert observed(source, 1).tolist() == [[[0.1, 0.9, 0.1]]]
    assert MovieLens(tmp_path, unlisted=True).sizes().arms == 4


def test_a_folder_of_something_else_is_told_what_it_should_hold(tmp_path):
    with pytest.raises(InputError, match=r"ratings\.dat, or u\.item and u\.data"):
        MovieLens(tmp_path).sizes()
