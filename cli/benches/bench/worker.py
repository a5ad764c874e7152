"""The worker of the `worker` benchmark. Its wait stands for a heavy import."""

import json
import sys
import time

time.sleep(2)

for line in sys.stdin:
    request = json.loads(line)
    rows = [{"id": row["id"], "n": row["n"] + 1} for row in request["rows"]]
    print(json.dumps({"id": request["id"], "rows": rows}), flush=True)
