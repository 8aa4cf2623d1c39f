"""The inbox: turns that wait, in order, until the lease's holder accepts them into the history."""

from threadd.daemon.core.inbox.rows import add, clear, drop_all, page, stored
