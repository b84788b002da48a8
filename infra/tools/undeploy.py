"""Deletes the stack, and what deploy.py uploaded. The store stays, because undo needs it."""

import argparse

from account import Account, CodeBucket, Stack, aws_errors
from command import Failure, exit_on_failure


def undeploy(name: str) -> None:
    account = Account()
    stack = Stack(account, name)
    place = f"account {account.id} in {account.region}"
    if stack.status is None:
        raise Failure(f"there is no stack {name} in {place}: check STACK and AWS_REGION")
    store = stack.outputs.get("Store")
    bucket = CodeBucket(account, stack.parameters["CodeBucket"], name)

    print(f"Deleting {name} from {place}", flush=True)
    stack.delete()
    print("Deleted." + (f" The store stays: gpusweep undo ID --state {store} still works." if store else ""))
    if bucket.exists():
        bucket.remove_uploads()
        if bucket.name == CodeBucket(account, None, name).name:
            bucket.remove_if_empty()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", default="gpusweep")
    with aws_errors():
        undeploy(parser.parse_args().stack)


if __name__ == "__main__":
    exit_on_failure(main)
