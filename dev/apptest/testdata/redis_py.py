"""The scenario that TestClients describes, with redis-py."""

import os
from concurrent.futures import ThreadPoolExecutor

import redis

client = redis.from_url(os.environ["REDIS_URL"], client_name="app")

for n in range(50):
    client.xadd("orders:single", {"n": n})
    client.xadd("orders:capped", {"n": n}, maxlen=100000)
    client.xadd("uncovered", {"n": n})
for key, transaction in (("orders:pipeline", False), ("orders:multi", True)):
    batch = client.pipeline(transaction=transaction)
    for n in range(50):
        batch.xadd(key, {"n": n})
    ids = batch.execute()
    assert [entry_id for entry_id, _ in client.xrange(key)] == ids[-10:]

blob = os.urandom(1 << 20)
for _ in range(12):
    client.xadd("orders:large", {"blob": blob})
assert client.xrevrange("orders:large", count=1)[0][1] == {b"blob": blob}

client.xgroup_create("orders:claimed", "billing", "0", mkstream=True)
with ThreadPoolExecutor() as pool:
    blocked = pool.submit(client.xreadgroup, "billing", "doomed", {"orders:claimed": ">"}, block=0)
    while client.info("clients")["blocked_clients"] == 0:
        pass
    five = client.pipeline()
    for n in range(5):
        five.xadd("orders:claimed", {"n": n})
    five.execute()
    assert len(blocked.result()[0][1]) == 5
for n in range(5, 13):
    client.xadd("orders:claimed", {"n": n})
_, claimed, *deleted = client.xautoclaim("orders:claimed", "billing", "rescuer", 0)
assert [fields[b"n"] for _, fields in claimed if fields] == [b"3", b"4"]
assert len(claimed) + sum(map(len, deleted)) == 5

with client.pubsub() as subscriber:
    subscriber.subscribe("news")
    messages = subscriber.listen()
    assert next(messages)["type"] == "subscribe"
    client.publish("news", "hello")
    assert next(messages)["data"] == b"hello"
