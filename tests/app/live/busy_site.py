"""A site in a process of its own: python busy_site.py SITE CHOICES_A_SECOND.

It takes its mean losses from SITE.means, and writes each arm to SITE.arms. Its reports come up to
half a second late, and a tenth never come.
"""

import heapq
import json
import random
import sys
import time
from pathlib import Path

import fedftrl

site, rate = Path(sys.argv[1]), float(sys.argv[2])
due = []
with fedftrl.Agent(site) as agent, site.with_suffix(".arms").open("ab", buffering=0) as arms:
    while True:
        choice = agent.choose()
        arms.write(bytes([choice.arm]))
        mean = json.loads(site.with_suffix(".means").read_text())[choice.arm]
        if random.random() >= 0.1:
            loss = min(1, max(0, random.gauss(mean, 0.05)))
            heapq.heappush(due, (time.monotonic() + random.uniform(0, 0.5), choice.ticket, loss))
        while due and due[0][0] <= time.monotonic():
            agent.report(*heapq.heappop(due)[1:])
        time.sleep(1 / rate)
