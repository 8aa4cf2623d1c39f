"""What the daemon and the process that follows folders for it agree on."""

import hashlib

# The file in the home that lists the followed folders. It is absent while there are none.
FOLDERS_FILE = "sync.json"
# Every thread that sync makes has this key in its state, as do most that `import` makes.
IMPORT_KEY = "threadd.import"
# A record whose key starts with this says that something imported was deleted here. In a namespace
# the rest is the digest of a thread's id, and in a thread that of a turn's id.
TOMBSTONES = b"threadd.deleted/"
# In a thread, such a record says where sync stopped in a file. It may quote the thread's turns.
BOOKMARKS = b"threadd.bookmark/"


def digest(name: str) -> bytes:
    """The same as the store's own digest of an id."""
    return hashlib.sha256(name.encode(errors="surrogateescape")).digest()[:16]
