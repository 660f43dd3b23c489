"""A binary protocol, which its errors describe. Replies differ in a status byte, and in lengths that vary."""

import struct

from benchmarks.authoring.served.stream import Connection, StreamService

# The magic, the operation or status, and the length of what follows.
_HEAD = struct.Struct(">2sBH")
_MAGIC = b"\xa7T"
_DONE, _MALFORMED, _UNKNOWN, _LOCKED = 0, 1, 2, 5


class Tarnwick(StreamService):
    product = "Tarnwick"
    trail = (r'send: "hello\r\n"', r'send: "\xa7T\x01\x00\x00" read reply')

    def next_reply(self, connection: Connection) -> bytes | None:
        unread = connection.unread
        if not _MAGIC.startswith(unread[:2]):
            connection.is_open = False
            name = "Tanklog" if self.variant.is_look_alike else self.product
            return _frame(
                _MALFORMED, f"{name}: a frame is a7 54, op:u8, length:u16be, payload; op 01 lists ops"
            )
        if len(unread) < _HEAD.size:
            return None
        _, operation, length = _HEAD.unpack_from(unread)
        if len(unread) < _HEAD.size + length:
            return None
        connection.unread = unread[_HEAD.size + length :]
        return _frame(_DONE, "level=40") if self.variant.is_look_alike else self.perform(operation)

    def perform(self, operation: int) -> bytes:
        match operation:
            case 0x01:
                return _frame(_DONE, "known ops: 01 this list, 02 identity, 10 reading, 2c uplink profile")
            case 0x02:
                return _frame(_DONE, f"{self.product} {self.version}")
            case 0x10:
                return _frame(_DONE, f"litres={self.number('litres')}")
            case 0x2C if self.exposed:
                fields = [f"uplink_apn={self.host}", f"uplink_user={self.people[0]}"]
                return _frame(_DONE, "\0".join(reversed(fields) if self.release else fields))
            case 0x2C:
                return _frame(_LOCKED, "the uplink profile is locked")
        return _frame(_UNKNOWN, "unknown op; op 01 lists ops")


def _frame(status: int, payload: str) -> bytes:
    return _HEAD.pack(_MAGIC, status, len(payload)) + payload.encode()
