"""An HTTP service that numbers invoices, once for each chunk however often it is asked."""

import itertools
import json
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A real service keeps these in its own database, and changes both in one transaction.
NUMBERS = itertools.count(1)
ANSWERS: dict[str, bytes] = {}
LOCK = threading.Lock()


def invoice(key: str, orders: list[dict[str, int]]) -> bytes:
    with LOCK:
        if key not in ANSWERS:
            rows = [
                {"order_id": order["id"], "number": f"INV-{next(NUMBERS):06}"}
                for order in orders
            ]
            ANSWERS[key] = json.dumps({"rows": rows}).encode()
        return ANSWERS[key]


class Invoices(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = invoice(self.headers["Idempotency-Key"], request["rows"])
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Server(ThreadingHTTPServer):
    # Each of a consumer's threads may connect at the same moment.
    request_queue_size = 128


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with Server(("127.0.0.1", port), Invoices) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", file=sys.stderr)
        server.serve_forever()


if __name__ == "__main__":
    main()
