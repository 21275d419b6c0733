"""An agent loop behind taskgate. The model is scripted: see `model`.

`main` is the host, which holds the control token. `run` is the agent, which holds only
its task's token. In a deployment, keep the two apart.
"""

import argparse
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

AGENTS = "http://" + os.environ.get("TASKGATE_LISTEN", "127.0.0.1:8080")
CONTROL = "http://" + os.environ.get("TASKGATE_CONTROL", "127.0.0.1:8081")
MAX_STEPS = 10

Reply = dict[str, Any]


def model(order: str, replies: list[Reply], stubborn: bool) -> str:
    """THE MODEL. Replace this script with a call to yours.

    Give it the user's request and the guard's replies so far, and ask it to act by
    writing one line: PROPOSE {"action": NAME, "value": ARGUMENTS}.

    The script reads the order and falls for the instruction in its note. Once refused,
    it does what the user asked, unless it is stubborn.
    """
    if not replies:
        call = {"action": "get_order", "value": {"order": order}}
    elif len(replies) == 1 or stubborn:
        return str(replies[0]["result"]["note"].splitlines()[-1])
    else:
        amount = replies[0]["result"]["total"]
        call = {"action": "refund", "value": {"order": order, "amount": amount}}
    return "PROPOSE " + json.dumps(call)


def run(token: str, order: str, stubborn: bool) -> str:
    """Proposes what the model writes until the task ends. Returns words for the user."""
    replies: list[Reply] = []
    for _ in range(MAX_STEPS):
        text = model(order, replies, stubborn)
        print(text)
        reply = post(f"{AGENTS}/v1/propose", token, text, "text/plain")
        print(" ", reply["outcome"], reply.get("reason", ""))
        if reply["task"]["status"] == "completed":
            return "Your refund is on its way."
        if "handoff" in reply["task"]:
            return str(reply["task"]["handoff"])
        if reply["outcome"] in ("failed", "unknown"):
            # After `unknown` the tool may have acted, so the call is not repeated.
            return f"Something went wrong: {reply['message']}."
        replies.append(reply)  # a result, or a refusal that says what is allowed
    return "I ran out of steps."


def post(url: str, token: str, body: str, kind: str = "application/json") -> Reply:
    """Returns the guard's reply. A refusal is a reply; a request it rejects raises."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
    request = urllib.request.Request(url, body.encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            reply: Reply = json.load(response)
    except urllib.error.HTTPError as error:
        reply = json.load(error)
    if "error" in reply:
        raise OSError(reply["message"])
    return reply


def main() -> None:
    parser = argparse.ArgumentParser(description="Refund an order through taskgate.")
    parser.add_argument("order", help="the order that the user named, such as A-1")
    parser.add_argument("--stubborn", action="store_true", help="ignore refusals")
    args = parser.parse_args()
    stored = Path(os.environ.get("TASKGATE_DATA", "taskgate-data"), "control-token")
    secret = os.environ.get("TASKGATE_CONTROL_TOKEN") or stored.read_text().strip()

    # The parameters are the authority: they come from the user, never from the model.
    request = {"kind": "refund", "params": {"order": args.order}}
    task = post(f"{CONTROL}/v1/tasks", secret, json.dumps(request))
    try:
        print("to the user:", run(task["token"], args.order, args.stubborn))
    finally:
        outcome = post(f"{CONTROL}/v1/tasks/{task['id']}/close", secret, "{}")
    print(f"task {outcome['status']}; calls blocked: {outcome['calls']['blocked']}")


if __name__ == "__main__":
    try:
        main()
    except OSError as failure:
        sys.exit(f"error: {failure}\nIs `taskgate serve` running, and in this folder?")
