"""Each order beside its customer's name: a mapper for each input.

minimr run examples/join.py customers.csv orders.csv
"""

import minimr


def customers(path, row):
    yield row["id"], ("customer", row["name"])


def orders(path, row):
    yield row["customer"], ("order", row["item"])


def join(customer_id, values):
    name = None
    for source, value in values:  # in input order, so the customer comes before the orders
        if source == "customer":
            name = value
        elif name is None:
            minimr.task().count("orders with no customer")
        else:
            yield name, value


job = minimr.Job(map=[customers, orders], reduce=join, format="csv")
