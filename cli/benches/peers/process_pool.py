"""The same work as `worker.py`, written by hand: a psycopg loop on a pool of processes. Takes a URL and the last id."""

import functools
import multiprocessing
import sys
import time

import psycopg

PROCESSES = 10
CHUNK = 10_000
READ = "SELECT id, n FROM t WHERE id BETWEEN %s AND %s"
# A row is written only if it still has the value that was read.
WRITE = """UPDATE t SET n = v.new FROM unnest(%b::int8[], %b::int8[], %b::int8[]) AS v(id, old, new)
    WHERE t.id = v.id AND t.id BETWEEN %s AND %s AND t.n IS NOT DISTINCT FROM v.old"""


@functools.cache
def connect() -> psycopg.Connection[tuple[int, int]]:
    return psycopg.connect(sys.argv[1], prepare_threshold=None)


def do_chunk(first: int) -> None:
    connection, last = connect(), first + CHUNK - 1
    rows = connection.execute(READ, (first, last), binary=True).fetchall()
    ids, old = [row[0] for row in rows], [row[1] for row in rows]
    connection.execute(WRITE, (ids, old, [n + 1 for n in old], first, last))
    connection.commit()


if __name__ == "__main__":
    time.sleep(2)
    with multiprocessing.Pool(PROCESSES) as pool:
        pool.map(do_chunk, range(1, int(sys.argv[2]) + 1, CHUNK), chunksize=1)
