"""Ordinary, correct use of nats-py against $NATS_URL, about which there is nothing to say.

Near its end it asks on standard error for the server to be restarted, and waits for that.
"""

import asyncio
import contextlib
import os
import sys

import nats
import nats.micro
from nats.errors import NoRespondersError
from nats.js import api
from nats.js import errors as js_errors

ORDERS = 120
PATIENCE = 30
# Longer than the proxy waits for a reply, or for a create to follow a probe.
AFTERMATH = 6


async def connect(name, **options):
    async def ignore(_error):
        pass

    return await nats.connect(
        os.environ["NATS_URL"], name=name, reconnect_time_wait=0.5, error_cb=ignore, **options
    )


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.02)


async def take(subscription, count):
    return [await subscription.next_msg(PATIENCE) for _ in range(count)]


async def requests(app, workers):
    async def quote(message):
        await message.respond(message.data)

    for worker in workers:
        await worker.subscribe("quote.one", queue="quoters", cb=quote)
        await worker.subscribe("quote.all", cb=quote)
        await worker.flush()
    for old_style in [False, True] * 10:
        await app.request("quote.one", b"7", PATIENCE, old_style, headers={"Trace": "1"})
    await app.request("quote.all", b"the first answer wins", PATIENCE)

    answers = await app.subscribe(app.new_inbox(), max_msgs=len(workers))
    await app.publish("quote.all", b"7", reply=answers.subject)
    await take(answers, len(workers))


async def services(app, workers):
    async def add(request):
        if request.data:
            await request.respond(b"3")
        else:
            await request.respond_error("400", "no numbers")

    running = []
    for worker in workers:
        service = await nats.micro.add_service(worker, name="calc", version="1.0.0")
        await service.add_group(name="calc").add_endpoint(name="add", handler=add)
        await worker.flush()
        running.append(service)
    for subject in ["calc.add", "$SRV.PING", "$SRV.INFO.calc", "$SRV.STATS.calc"]:
        await app.request(subject, b"", PATIENCE)
    assert (await app.request("calc.add", b"1 2", PATIENCE)).data == b"3"
    for service in running:
        await service.stop()
    with raises(NoRespondersError):
        await app.request("$SRV.PING.absent", b"", PATIENCE)


async def start_up(js):
    await js.account_info()
    with raises(js_errors.NotFoundError):
        await js.delete_stream("ORDERS")
    with raises(js_errors.NotFoundError):
        await js.stream_info("ORDERS")
    for _ in range(2):
        await js.add_stream(name="ORDERS", subjects=["orders.*"])
    await js.update_stream(name="ORDERS", subjects=["orders.*"], max_msgs=10_000)
    with raises(js_errors.NotFoundError):
        await js.delete_consumer("ORDERS", "left-over")
    with raises(js_errors.NotFoundError):
        await js.get_last_msg("ORDERS", "orders.new")


async def publishing(js):
    first = await js.publish("orders.new", b"0", stream="ORDERS", headers={"Nats-Msg-Id": "0"})
    retry = await js.publish("orders.new", b"0", stream="ORDERS", headers={"Nats-Msg-Id": "0"})
    assert retry.duplicate
    await js.publish("orders.new", b"1", headers={"Nats-Expected-Last-Sequence": str(first.seq)})
    acks = [
        await js.publish_async("orders.new", b"%d" % n, headers={"Nats-Msg-Id": str(n)})
        for n in range(2, ORDERS)
    ]
    await asyncio.gather(*acks)


async def pull_workers(workers):
    done = set()

    async def work(subscription):
        while len(done) < ORDERS:
            with contextlib.suppress(TimeoutError):
                for message in await subscription.fetch(10, timeout=1):
                    await message.ack()
                    done.add(message.data)

    pulls = [await worker.jetstream().pull_subscribe("orders.*", "packers") for worker in workers]
    await asyncio.gather(*map(work, pulls))
    for batch, heartbeat in [(1, None), (5, None), (5, 0.4)]:
        with raises(TimeoutError):
            await pulls[0].fetch(batch, timeout=1, heartbeat=heartbeat)
    for subscription in pulls:
        await subscription.unsubscribe()


async def ack_variants(js):
    subscription = await js.pull_subscribe("orders.*", "variants")
    plain, confirmed, slow, poison, postponed = await subscription.fetch(5, PATIENCE)
    await plain.ack()
    await confirmed.ack_sync(PATIENCE)
    await slow.in_progress()
    await slow.ack()
    await poison.term()
    await postponed.nak(delay=0.2)
    for _ in range(ORDERS - 4):
        await (await subscription.fetch(1, PATIENCE))[0].ack()

    config = api.ConsumerConfig(ack_policy=api.AckPolicy.ALL)
    subscription = await js.pull_subscribe("orders.*", "in-bulk", config=config)
    await (await subscription.fetch(ORDERS, PATIENCE))[-1].ack_sync(PATIENCE)
    await js.delete_consumer("ORDERS", "in-bulk")


async def push_consumers(js, workers):
    handled = []

    async def handle(message):
        handled.append(message.data)

    for worker in workers:
        await worker.jetstream().subscribe("orders.*", queue="mailers", cb=handle)
    await js.subscribe("orders.*", cb=handle, durable="paced", flow_control=True, idle_heartbeat=1)
    ephemeral = await js.subscribe("orders.*", cb=handle)
    await until(lambda: len(handled) == 3 * ORDERS)
    await ephemeral.drain()


async def ordered_consumer(js):
    subscription = await js.subscribe("orders.*", ordered_consumer=True, idle_heartbeat=1)
    await take(subscription, ORDERS)
    await subscription.unsubscribe()


async def key_value(js):
    with raises(js_errors.BucketNotFoundError):
        await js.key_value("settings")
    for direct, name in [(False, "settings"), (True, "flags")]:
        await js.create_key_value(bucket=name, history=5, direct=direct)
        bucket = await js.create_key_value(bucket=name, history=5, direct=direct)
        with raises(js_errors.NoKeysError):
            await bucket.keys()
        watcher = await bucket.watchall()
        with raises(js_errors.KeyNotFoundError):
            await bucket.get("colour")
        revision = await bucket.create("colour", b"red")
        await bucket.update("colour", b"blue", last=revision)
        assert (await bucket.get("colour", revision)).value == b"red"
        await bucket.delete("colour")
        await bucket.create("colour", b"green")
        assert len(await bucket.history("colour")) == 4
        await bucket.put("size", b"9")
        await bucket.purge("size")
        await bucket.create("size", b"10")
        assert sorted(await bucket.keys()) == ["colour", "size"]
        await bucket.delete("size")
        await bucket.purge_deletes(olderthan=0)
        await bucket.status()
        await watcher.stop()
    await js.delete_key_value("flags")


async def objects(js):
    store = await js.create_object_store("files")
    with raises(js_errors.ObjectNotFoundError):
        await store.get_info("absent")
    for content in [b"small", os.urandom(6_000_000)]:
        await store.put("report", content)
        assert (await store.get("report")).data == content
    await store.put("empty", b"")
    assert len(await store.list()) == 2
    await store.delete("report")
    await js.delete_object_store("files")


async def abrupt_exit():
    """A job that leaves with a pull and a watch still open."""
    job = await connect("job")
    js = job.jetstream(timeout=PATIENCE)
    await (await js.key_value("settings")).watchall()
    subscription = await js.pull_subscribe_bind("packers", "ORDERS")
    waiting = asyncio.create_task(subscription.fetch(1, PATIENCE))
    await asyncio.sleep(0.3)
    await job.close()
    await asyncio.gather(waiting, return_exceptions=True)


async def server_restart(app, js, workers):
    subscription = await js.pull_subscribe_bind("packers", "ORDERS")
    clients = [app, *workers]
    print("restart the server now", file=sys.stderr, flush=True)
    await until(lambda: all(it.stats["reconnects"] and it.is_connected for it in clients))
    await js.publish("orders.new", b"after")
    await (await subscription.fetch(1, PATIENCE))[0].ack_sync(PATIENCE)
    await app.request("quote.one", b"7", PATIENCE)


async def main():
    app = await connect("app")
    workers = [await connect(f"worker-{n}") for n in range(3)]
    js = app.jetstream(timeout=PATIENCE)

    await requests(app, workers)
    await services(app, workers)
    await start_up(js)
    await publishing(js)
    await pull_workers(workers)
    await ack_variants(js)
    await push_consumers(js, workers)
    await ordered_consumer(js)
    await key_value(js)
    await objects(js)
    await abrupt_exit()
    await asyncio.sleep(AFTERMATH)
    await server_restart(app, js, workers)
    for client in [*workers, app]:
        await client.close()


asyncio.run(main())
