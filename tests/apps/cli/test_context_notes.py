"""What `context` says about the turns that it does not print."""

from threadd import v1


def test_a_rewind_is_not_called_a_summary(cli, db):
    def turn(role, **more):
        return v1.Turn(role=role, parts=[v1.Part(text="Words")] * (role != "event"), **more)

    turns = [turn(role) for role in ("user", "assistant") * 2]
    turns += [turn("event", replaces={"first": 3, "last": 4}), turn("user")]
    turns.append(turn("user", replaces={"first": 1, "last": 6}))
    db.call(v1.AppendRequest(thread_id=db.create("a").id, turns=turns))
    assert "A rewind or another event took out turns 3-4." in cli("context", "a", "--at", 6).err
    assert "A summary stands for turns 1-6." in cli("context", "a").err
