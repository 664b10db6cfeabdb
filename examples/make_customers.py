"""Print a made-up table of customers, with numbers, categories, gaps and an id, to learn from.

python examples/make_customers.py 50000 > customers.csv
"""

import random
import sys

random.seed(0)
print("customer,plan,months,support_calls,monthly_bill,left")
for number in range(int(sys.argv[1])):
    plan, months = random.choice(["basic", "family", "business"]), random.randint(1, 72)
    calls, bill = int(random.expovariate(0.5)), random.gauss(60, 20)
    unrest = (plan == "basic") - months / 24 + calls / 2 + bill / 50 + random.gauss(0, 0.6)
    shown_bill = f"{bill:.2f}" if random.random() > 0.03 else ""
    print(f"C{number:06},{plan},{months},{calls},{shown_bill},{'yes' if unrest > 1.5 else 'no'}")
