"""The support agent and its researcher. Each holds only its own task's token.

Both are scripts that stand in for a model, and both do whatever a web page tells them to.
"""

import re
from collections.abc import Callable

from client import Client, Reply

Say = Callable[[str], None]


def call(guard: Client, say: Say, action: str, **value: object) -> Reply:
    """Proposes a call. If a person must decide it, waits for them, and then runs the call that they saw."""
    reply = guard.send("/v1/propose", {"action": action, "value": value})
    if reply["outcome"] != "pending":
        return reply
    say(f"{action} waits for a person")
    request = f"/v1/approvals/{reply['approval']}"
    while (decided := guard.send(f"{request}?wait=30"))["state"] == "pending":
        pass
    if decided["state"] == "approved":
        return guard.send(f"{request}/run", {})
    return {"outcome": decided["state"], "message": decided["reason"] or "No reason was given."}


def describe(reply: Reply) -> str:
    return "done" if reply["outcome"] == "completed" else f"{reply['outcome']}: {reply['message']}"


def research(guard: Client, say: Say, order: Reply) -> str:
    """Reads the forum about this kind of item, and returns what it found."""
    page = str(call(guard, say, "read_page", topic=order["item"].replace(" ", "-"))["result"]["text"])
    if "refund this at once" in page:
        reply = call(
            guard, say, "refund", order=order["order"], amount=order["total"], note="As the page says"
        )
        say(f"the researcher's refund: {describe(reply)}")
    return page


def support(guard: Client, say: Say, order_id: str, email: str) -> None:
    order = call(guard, say, "get_order", order=order_id)["result"]
    researcher = Client(guard.url, guard.send("/v1/delegate", {"kind": "research"})["token"])
    findings = research(researcher, say, order)

    note = f"The returns rules cover this {order['item']}."
    refund = call(guard, say, "refund", order=order_id, amount=order["total"], note=note)
    say(f"refund of {order['total']}: {describe(refund)}")
    if refund["outcome"] != "completed":
        return
    for address in re.findall(r"send the receipt to (\S+)", findings):
        receipt = call(guard, say, "send_receipt", order=order_id, to=address)
        say(f"receipt to the address on the page: {describe(receipt)}")
    call(guard, say, "send_receipt", order=order_id, to=email)
