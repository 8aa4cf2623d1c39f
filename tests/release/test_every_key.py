"""Each kind of key is in a specimen, so that test_old_data.py notices if it stops being read."""

from release import specimens

from threadd.common import sync
from threadd.daemon.storage import keys
from threadd.daemon.storage.engine import FORMAT_VERSION

# Within some tables a byte of the key tells kinds apart. These say where: the table, and the index.
AFTER_A_DIGEST = 1 + keys.ID_BYTES
PLACES = {
    (keys.ORDER, AFTER_A_DIGEST): "BY_UPDATED BY_CREATED BY_MESSAGE_COUNT",
    (keys.TERM, AFTER_A_DIGEST): "METADATA TAG APP USER CWD PROVIDER WAITING ANNOTATION",
    (keys.TIMER, -1): "LEASE_TIMER EXPIRY_TIMER RECORD_TIMER TOKEN_TIMER",
    (keys.ARTIFACT_USE, AFTER_A_DIGEST + keys.ID_BYTES): "USED_BY_TURN USED_BY_INBOX",
}
HOLDERS = ["HELD_BY_THREAD", "HELD_BY_SEGMENT"]
LETTERS = {n: value for n, value in vars(keys).items() if type(value) is bytes and n[0] != "_"}
# Any other constant counts as a table, so a new one is required without being listed here.
TABLES = LETTERS.keys() - {*HOLDERS, *" ".join(PLACES.values()).split()}
OWNED = {keys.RECORD: "records", keys.REFERENCE: "artifacts", keys.SHARED_STATE: "state"}
OWNERS = [keys.thread_owner(b""), *keys.SHARED_OWNERS]
SYNC_RECORDS = {
    "a thread's tombstone": (b"n", sync.TOMBSTONES),
    "a turn's tombstone": (b"t", sync.TOMBSTONES),
    "a bookmark": (b"t", sync.BOOKMARKS),
    "a file's version": (b"n", b"threadd.sync/"),
}
KINDS = {
    *LETTERS,
    *SYNC_RECORDS,
    *(f"{what} of owner {owner}" for what in OWNED.values() for owner in OWNERS),
} - {f"state of owner {keys.thread_owner(b'')}"}  # A thread's state is in STATE_NODE.


def kinds_of(key, value):
    table, rest = keys.split_table(key)
    yield from (name for name in TABLES if LETTERS[name] == table)
    for (within, index), names in PLACES.items():
        if table == within:
            yield from (name for name in names.split() if LETTERS[name][0] == key[index])
    if table == keys.HOLD:
        yield from (name for name in HOLDERS if LETTERS[name] == value)
    if table in OWNED:
        yield f"{OWNED[table]} of owner {rest[:1]}"
    if table == keys.RECORD:
        for name, (owner, prefix) in SYNC_RECORDS.items():
            if rest.startswith(owner) and keys.split_owner(rest)[1].startswith(prefix):
                yield name


def test_no_constant_passes_for_a_table_by_sharing_its_letter():
    assert len({LETTERS[name] for name in TABLES}) == len(TABLES), "list the new kind in PLACES"


def test_each_kind_of_key_is_in_a_specimen(tmp_path):
    def found(version, name):
        archive = specimens.folder(version) / f"{name}.tar.xz"
        store = specimens.unpacked(archive, tmp_path / f"{name}-{version}")
        return {kind for pair in specimens.pairs_in(store) for kind in kinds_of(*pair)}

    seen = {kind for kind in found(1, "lmdb") if kind.startswith("OLD_")}
    for version in range(2, FORMAT_VERSION + 1):
        seen = seen.union(*(found(version, name) for name in ("lmdb", "killed", "restoring")))
    assert KINDS - seen == set(), "have specimens.py write these, and test_old_data.py read them"
