"""Deletes checkpoints, along with the nodes and transcripts that only they used."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from threadd import Change, NotFound, v1
from threadd.integrations.langgraph import _deltas as deltas
from threadd.integrations.langgraph import _layout as layout
from threadd.integrations.langgraph import _projection as projection
from threadd.integrations.langgraph import _transcripts as transcripts
from threadd.integrations.langgraph._edit import Edit
from threadd.integrations.langgraph._layout import Entry
from threadd.integrations.langgraph._nodes import reachable
from threadd.integrations.langgraph._thread import TAG, Thread


async def keep_latest(thread: Thread) -> None:
    async def older(entries: list[Entry]) -> list[Entry]:
        by_namespace = {entry.row.namespace: entry for entry in reversed(entries)}
        return [entry for entry in entries if entry is not by_namespace[entry.row.namespace]]

    await thread.attempt(lambda: _delete(thread, older))
    thread.forget()


async def delete_runs(thread: Thread, run_ids: Collection[str]) -> None:
    async def of_the_runs(entries: list[Entry]) -> list[Entry]:
        runs = await _runs(thread, entries)
        return [entry for entry, run in zip(entries, runs, strict=True) if run in wanted]

    async def step() -> None:
        if await thread.get(*wanted):
            await _delete(thread, of_the_runs)

    wanted = set(map(layout.run, run_ids))
    await thread.attempt(step)
    thread.forget()


async def delete_thread(thread: Thread) -> None:
    """Delete a graph's thread, or a fork of one. Any other belongs to another program."""
    request = v1.DeleteRequest(thread_id=thread.id, lease_token=thread.lease_token)
    thread.forget()
    if await thread.attempt(lambda: thread.link.call(request)) is None and not thread.is_missing:
        with suppress(NotFound):
            if TAG in (await thread.link.call(v1.GetRequest(thread_id=thread.id))).thread.tags:
                await thread.link.call(request)
    thread.forget()


async def _delete(thread: Thread, choose: Callable[[list[Entry]], Awaitable[list[Entry]]]) -> None:
    edit = thread.edit()
    touch = (await thread.get(layout.TOUCH)).get(layout.TOUCH, v1.Record())
    edit.expected[layout.TOUCH] = touch.version
    records = await thread.scan(layout.CHECKPOINTS)
    entries = layout.entries(records)
    deleted = {layout.owner(entry.row.key) for entry in await choose(entries)}
    if not deleted:
        return
    kept = await _survivors(thread, edit, entries, deleted)

    roots = [root for entry in kept for root in entry.roots()]
    # Also keep the writes whose checkpoint has not yet arrived.
    writes = (r for r in records if layout.owner(r.key) not in deleted and not layout.is_row(r.key))
    roots += (layout.write_in(record).value for record in writes)
    needed = {*await _runs(thread, kept)}
    for (namespace, id), head in _heads(kept).items():
        stored = await transcripts.load(thread, namespace, id)
        stored = stored._replace(ids=stored.ids[:head], values=stored.values[:head])
        roots += transcripts.save(edit, namespace, id, stored)[1:]
        needed.add(layout.transcript(namespace, id))

    newest = next((entry.row for entry in kept if not entry.row.namespace), None)
    digests = await projection.digests_in(thread, edit, newest) if newest else []
    roots += digests
    await thread.fetch(roots, edit)
    needed.update(layout.NODES + digest for digest in reachable(roots, thread.nodes(edit)))
    unused = [record.key for record in records if layout.owner(record.key) in deleted]
    for table in (layout.NODES, layout.RUNS, layout.TRANSCRIPTS):
        unused += (r.key for r in await thread.scan(table, keys_only=True) if r.key not in needed)
    edit.deletes_nodes = True
    edit.changes += map(Change.delete, unused)
    edit.changes.append(Change.put(layout.EPOCH, thread.known.epoch.value))
    latest = await projection.read_latest(thread)
    id = newest.id if newest else ""
    await projection.commit(thread, edit, latest, id, digests, roll_back=id != latest.id)


async def _survivors(
    thread: Thread, edit: Edit, entries: list[Entry], deleted: set[bytes]
) -> list[Entry]:
    """The checkpoints that stay. One that loses its parent inherits its channel histories."""
    by_namespace = defaultdict(list)
    for entry in entries:
        by_namespace[entry.row.namespace].append(entry)
    kept = []
    for namespace, family in by_namespace.items():
        ancestors = deltas.Ancestors(thread, namespace, family)
        for row, writes in family:
            if layout.checkpoint(namespace, row.id) in deleted:
                continue
            if row.parent and layout.checkpoint(namespace, row.parent) in deleted:
                row = row._replace(inherited=await deltas.inheritance(thread, ancestors, row))
                edit.put(row.key, row)
            kept.append(Entry(row, writes))
    return kept


def _heads(entries: list[Entry]) -> dict[tuple[str, str], int]:
    """How much of each transcript the checkpoints read."""
    heads: dict[tuple[str, str], int] = {}
    for entry in entries:
        for id, head in filter(None, map(transcripts.pointer, entry.roots())):
            place = entry.row.namespace, id
            heads[place] = max(head, heads.get(place, 0))
    return heads


async def _runs(thread: Thread, entries: list[Entry]) -> list[bytes | None]:
    described = await thread.decode([entry.row.metadata for entry in entries])
    return [None if m.get("run_id") is None else layout.run(m["run_id"]) for m in described]
