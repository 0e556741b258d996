"""The scenario that TestClientsAtAFullStream describes, with redis-py."""

import os
import unittest

import redis

client = redis.from_url(os.environ["REDIS_URL"])
connection = client.client_id()


def refused():
    return unittest.TestCase().assertRaisesRegex(redis.ResponseError, 'hard_maxlen of rule "payments"')


for n in range(2):
    client.xadd("payments", {"n": n})
with refused():
    client.xadd("payments", {"n": 2})

pipeline = client.pipeline(transaction=False)
with refused():
    pipeline.xadd("other", {"n": 0}).xadd("payments", {"n": 3}).xadd("other", {"n": 1}).execute()

with refused():
    client.pipeline().xadd("other", {"n": 2}).xadd("payments", {"n": 4}).execute()

assert client.client_id() == connection
