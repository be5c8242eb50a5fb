"""A peer for the benchmark: pages a `demand` feed into SQLite, in one transaction."""

import json
import sqlite3
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen


def pages(url: str) -> Iterator[list[dict[str, Any]]]:
    """Each page's records, until the server has no further cursor."""
    query = {"limit": "1000"}
    while True:
        with urlopen(f"{url}/demand/gaps?{urlencode(query)}") as response:
            page = json.load(response)
        yield page["data"]
        if page["next_cursor"] is None:
            return
        query["cursor"] = page["next_cursor"]


def load(url: str, database: str) -> None:
    """Loads the feed into a new database."""
    with sqlite3.connect(database) as connection:
        connection.execute("CREATE TABLE records(id TEXT PRIMARY KEY, body TEXT)")
        for records in pages(url):
            rows = ((record["id"], json.dumps(record)) for record in records)
            connection.executemany("INSERT INTO records VALUES(?, ?)", rows)


def dump(database: str) -> None:
    """Prints the records as JSON Lines, for the benchmark to compare."""
    for (body,) in sqlite3.connect(database).execute("SELECT body FROM records"):
        print(body)


if __name__ == "__main__":
    if sys.argv[1] == "dump":
        dump(sys.argv[2])
    else:
        load(sys.argv[1], sys.argv[2])
