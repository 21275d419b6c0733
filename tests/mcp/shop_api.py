"""A FastAPI application that logs the calls it carries out: `shop_api.py PORT LOG`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

app = FastAPI()
Login = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


class Line(BaseModel):
    sku: str


class Refund(BaseModel):
    amount: float = Field(gt=0)
    lines: list[Line] = []
    note: str | None = None


def log(line: str) -> str:
    with Path(sys.argv[2]).open("a") as file:
        print(line, file=file)
    return line


@app.get("/orders/{order_id}")
def read_order(order_id: int, login: Login, view: Literal["short", "full"] | None = None) -> str:
    return log(f"read {order_id} {view} as {login.credentials}")


@app.post("/orders/{order_id}/refunds")
def refund(order_id: int, reason: str, body: Refund, login: Login) -> str:
    return log(f"refund {order_id} {reason} {body.amount} {body.lines[0].sku} as {login.credentials}")


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
