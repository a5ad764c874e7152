"""A settlement as a script: one chunk's rows come on stdin and leave on stdout."""

import json
import os
import sys
from decimal import ROUND_HALF_UP, Decimal


def settle(order: dict[str, int], rate: Decimal) -> dict[str, int | str]:
    if order["cents"] < 0:
        return {"id": order["id"], "_error": "the amount is negative"}
    fee = (order["cents"] * rate).to_integral_value(ROUND_HALF_UP)
    return {"id": order["id"], "status": "settled", "fee_cents": int(fee)}


def main() -> None:
    context = json.loads(os.environ["STRIDE_CONTEXT"])
    rate = Decimal(context["params"]["rate"])
    for line in sys.stdin:
        print(json.dumps(settle(json.loads(line), rate)))


if __name__ == "__main__":
    main()
