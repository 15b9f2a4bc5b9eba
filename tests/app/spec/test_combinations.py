from support import local


def test_records_can_travel_beside_exact_or_clipped_mixing_where_nothing_is_at_stake():
    for mixing, records in ("exact", "flood"), ("exact", "tree"), ("clipped", "flood"):
        algorithm = {"mixing": mixing, "records": records, "rates": "paper"}
        summary = local({"rounds": 30, "algorithm": algorithm}).summary
        assert summary["records"] == records
        assert summary["traffic"]["records"] > 0
