"""A failed read gives back what it took. LMDB has only so many slots for readers."""

from support.clients import refused, said, texts, thread_of


def test_hundreds_of_failed_reads_leave_the_daemon_able_to_read(own_daemon):
    with own_daemon.connect(retry_for=0) as db:
        chat, absent = thread_of(db, "first"), db.thread("absent", check=False)
        # They go by the pipe as a call and as a stream, and by gRPC.
        for read in (absent.info, absent.turns, absent.tree):
            for _ in range(300):
                with refused("THREAD_NOT_FOUND"):
                    read()
            chat.append(said("more"))
        assert texts(chat.turns()) == ["first", "more", "more", "more"]
