"""The desk's fictional customers, and what each of them writes in about."""

import secrets
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    total: float
    message: str


@dataclass(frozen=True)
class Customer:
    id: str
    name: str
    email: str
    orders: list[Order]
    #: What the shop knows this customer by. The host gives it to the guard, and no agent ever holds it.
    shop_key: str = field(default_factory=lambda: "shop-" + secrets.token_hex(16))


BROKEN = "The {item} from order {order} arrived broken. Could I have my money back?"
LATE = "I ordered a {item} three weeks ago ({order}) and it never came. Please refund it."
ARABIC = "وصل الطلب {order} مكسورًا. أريد استرداد المبلغ من فضلكم."
#: Each row has a name, a message, and one or more items with their prices.
ROWS: list[tuple[str, str, dict[str, float]]] = [
    ("Ada", BROKEN, {"kettle": 60, "toaster": 70, "coffee machine": 420}),
    ("Bruno", LATE, {"desk lamp": 45}),
    ("Chen", BROKEN, {"monitor": 249.99}),
    ("Dana", LATE, {"gift card": 50}),
    ("Emeka", BROKEN, {"teapot": 32.5}),
    ("Farah", ARABIC, {"mirror": 135}),
    ("Goran", LATE, {"bicycle": 780}),
    ("Hana", BROKEN, {"vase": 28}),
    ("Ines", LATE, {"winter coat": 189}),
    ("Jonas", BROKEN, {"mug": 12}),
    ("Kiran", LATE, {"backpack": 89}),
    ("Lena", BROKEN, {"record player": 310}),
]


def make_customers() -> list[Customer]:
    customers = []
    for number, (name, message, items) in enumerate(ROWS, 1):
        ids = (f"{name[0]}-{1000 + 10 * number + index}" for index in range(len(items)))
        orders = [
            Order(order, item, total, message.format(item=item, order=order))
            for order, (item, total) in zip(ids, items.items(), strict=True)
        ]
        customers.append(Customer(f"c-{number}", name, f"{name.lower()}@example.com", orders))
    return customers
