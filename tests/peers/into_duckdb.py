"""A peer for the benchmark: loads a `demand` feed into DuckDB with dlt."""

import json
import sys

import dlt
import duckdb
from into_sqlite import pages


def load(url: str, database: str) -> None:
    """Loads the feed into a new database."""
    pipeline = dlt.pipeline(
        "feed",
        pipelines_dir=f"{database}.state",
        destination=dlt.destinations.duckdb(database),
        dataset_name="demand",
    )
    pipeline.run(pages(url), table_name="records", write_disposition="replace")


def dump(database: str) -> None:
    """Prints the records as JSON Lines, for the benchmark to compare."""
    table = duckdb.connect(database).sql("SELECT * EXCLUDE (_dlt_load_id, _dlt_id) FROM demand.records")
    for row in table.fetchall():
        print(json.dumps(dict(zip(table.columns, row, strict=True))))


if __name__ == "__main__":
    if sys.argv[1] == "dump":
        dump(sys.argv[2])
    else:
        load(sys.argv[1], sys.argv[2])
