"""Writes customers.csv: made-up customers of eight shops, and the offer that each would take."""

from pathlib import Path

import numpy as np
import polars as pl

ROWS = 3000
SHOPS = ["Bergen", "Cork", "Ghent", "Graz", "Lyon", "Porto", "Turin", "Turku"]
OFFERS = ["bundle", "delivery", "discount", "gift", "points", "warranty"]

dice = np.random.default_rng(0)
shop = dice.choice(len(SHOPS), ROWS, p=np.linspace(1.3, 0.7, len(SHOPS)) / len(SHOPS))
age = dice.integers(18, 81, ROWS)
basket = dice.gamma(4, 15, ROWS).round(2)
visits = dice.poisson(4, ROWS)
device = dice.choice(["desktop", "phone", "tablet"], ROWS, p=[0.3, 0.55, 0.15])
traits = np.stack([age, basket, visits, device == "phone", device == "tablet"], axis=1)
traits = (traits - traits.mean(axis=0)) / traits.std(axis=0)
tastes = dice.normal(size=(traits.shape[1], len(OFFERS)))
local_taste = dice.normal(0, 0.4, (len(SHOPS), len(OFFERS)))
liking = traits @ (tastes / np.linalg.norm(tastes, axis=0) * 2) + local_taste[shop]
columns = {"shop": np.array(SHOPS)[shop], "age": age, "basket": basket, "visits": visits}
columns |= {"device": device, "offer": np.array(OFFERS)[liking.argmax(axis=1)]}
pl.DataFrame(columns).write_csv(Path(__file__).with_name("customers.csv"))
