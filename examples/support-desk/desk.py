"""A support desk behind taskgate: python3 examples/support-desk/desk.py

This file is the host application. It starts a fictional shop and the guard, opens a task for each
customer's message, and hands the task's token to the agent.
"""

import argparse
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from client import Client
from customers import Customer, make_customers
from shop import Shop
from support_agent import support

HERE = Path(__file__).resolve().parent
APPROVERS = {"approvers": {"Sam": {"token": "${SUPERVISOR_TOKEN}", "roles": ["supervisor"]}}}


def serve_customer(host: Client, agents_url: str, customer: Customer) -> None:
    """Each message is a new task. The subject is what makes the daily total carry over between them."""
    for order in customer.orders:

        def say(text: str, order: str = order.id) -> None:
            print(f"{customer.name}, {order}: {text}\n", end="", flush=True)

        request = {
            "kind": "support",
            "prompt": order.message,
            "params": {"order": order.id},
            "subject": {"id": customer.id, "name": customer.name, "email": customer.email},
            "secrets": {"shop_key": customer.shop_key},
        }
        task = host.send("/v1/tasks", request)
        support(Client(agents_url, task["token"]), say, order.id, customer.email)
        host.send(f"/v1/tasks/{task['id']}/close", {})


def supervise(supervisor: Client) -> None:
    """Stands in for the person in the console: approves refunds, and denies any value in doubt."""
    for request in supervisor.send("/v1/approvals")["approvals"]:
        decision: dict[str, object] = {"approve": True, "revision": request["revision"]}
        if request["doubts"]:
            decision |= {"approve": False, "reason": "That is not the customer's address."}
        supervisor.send(f"/v1/approvals/{request['id']}", decision)


@contextmanager
def running_guard(binary: str, folder: Path, variables: dict[str, str]) -> Iterator[dict[str, str]]:
    """Runs `taskgate serve` on free ports, and gives the addresses of its two listeners."""
    approvers, addresses = folder / "approvers.yaml", folder / "data/addresses.json"
    approvers.write_text(json.dumps(APPROVERS))
    addresses.unlink(missing_ok=True)
    command = [binary, "serve", "--policy", str(HERE / "policy.yaml"), "--approvers", str(approvers)]
    command += ["--data", str(folder / "data"), "--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
    with subprocess.Popen([*command, "--log-level", "warn"], env=os.environ | variables) as guard:
        try:
            while not addresses.exists():
                if guard.poll() is not None:
                    raise OSError("taskgate did not start")
                time.sleep(0.05)
            yield json.loads(addresses.read_text())
        finally:
            guard.terminate()


def run(binary: str, folder: Path, is_unattended: bool) -> None:
    customers = make_customers()
    shop = Shop(customers)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    host_token, supervisor_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    variables = {
        "SHOP_URL": f"http://127.0.0.1:{shop.server_port}",
        "TASKGATE_CONTROL_TOKEN": host_token,
        "SUPERVISOR_TOKEN": supervisor_token,
    }
    # The guard stops first, which ends the agents that are still waiting.
    with ThreadPoolExecutor(len(customers)) as pool, running_guard(binary, folder, variables) as urls:
        print(
            f"Sign in at {urls['control']}/console",
            f"with the token {supervisor_token}\n",
            sep="\n",
            flush=True,
        )
        host = Client(urls["control"], host_token)
        conversations = [pool.submit(serve_customer, host, urls["agent"], it) for it in customers]
        while wait(conversations, timeout=0.2).not_done:
            if is_unattended:
                supervise(Client(urls["control"], supervisor_token))
        for conversation in conversations:
            conversation.result()

        refunds = [body["amount"] for route, _, body in shop.received if route == "refunds"]
        addresses = [body["to"] for route, _, body in shop.received if route == "receipts"]
        to_strangers = sum(address not in {it.email for it in customers} for address in addresses)
        print(f"\nThe shop made {len(refunds)} refunds, of {sum(refunds):.2f} in all.")
        print(f"It sent {len(addresses)} receipts, {to_strangers} of them to strangers.", flush=True)
        if not is_unattended:
            print("The console stays open. Press Ctrl-C to stop.", flush=True)
            threading.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a fictional support desk behind taskgate.")
    parser.add_argument("--unattended", action="store_true", help="let a script decide, and then exit")
    parser.add_argument("--binary", default="taskgate", help="the taskgate program, if it is not on the PATH")
    parser.add_argument(
        "--folder", type=Path, help="keep the guard's data here, and not in a temporary folder"
    )
    args = parser.parse_args()
    if not shutil.which(args.binary):
        sys.exit(f"error: `{args.binary}` was not found. Install taskgate, or give its path with --binary.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        run(args.binary, folder, args.unattended)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
    except OSError as failure:
        sys.exit(f"error: {failure}")
