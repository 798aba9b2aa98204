"""MQTT 3.1, 3.1.1 and 5 packets to bytes and back, independent of the codec under test.

It encodes what it is given, legal or not. Properties are a dict by the names in `_PROPERTIES`;
`user_properties` is a list of pairs and `subscription_ids` a list of numbers.
"""
import enum
from dataclasses import dataclass, field, fields

V31, V311, V5 = 3, 4, 5
VERSIONS = (V31, V311, V5)

Type = enum.IntEnum("Type", "CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP SUBSCRIBE SUBACK "
                            "UNSUBSCRIBE UNSUBACK PINGREQ PINGRESP DISCONNECT AUTH")


class Reason(enum.IntEnum):
    SUCCESS = 0x00
    V3_BAD_VERSION = 0x01
    V3_BAD_CLIENT_ID = 0x02
    V3_UNAVAILABLE = 0x03
    V3_NOT_AUTHORIZED = 0x05
    DISCONNECT_WITH_WILL = 0x04
    NO_SUBSCRIBERS = 0x10
    NO_SUBSCRIPTION = 0x11
    CONTINUE_AUTHENTICATION = 0x18
    REAUTHENTICATE = 0x19
    UNSPECIFIED = 0x80
    MALFORMED = 0x81
    PROTOCOL_ERROR = 0x82
    BAD_VERSION = 0x84
    BAD_LOGIN = 0x86
    NOT_AUTHORIZED = 0x87
    UNAVAILABLE = 0x88
    SHUTTING_DOWN = 0x8B
    KEEP_ALIVE_TIMEOUT = 0x8D
    TAKEN_OVER = 0x8E
    RECEIVE_MAXIMUM_EXCEEDED = 0x93
    BAD_TOPIC_ALIAS = 0x94
    TOO_LARGE = 0x95
    QUOTA_EXCEEDED = 0x97
    ADMINISTRATIVE_ACTION = 0x98
    USE_ANOTHER_SERVER = 0x9C


# name: (identifier, encoding); a number is the width of an integer.
_PROPERTIES = {
    "payload_format": (0x01, 1), "expiry": (0x02, 4), "content_type": (0x03, "text"),
    "response_topic": (0x08, "text"), "correlation_data": (0x09, "binary"),
    "subscription_ids": (0x0B, "varint"), "session_expiry": (0x11, 4), "assigned_client_id": (0x12, "text"),
    "server_keep_alive": (0x13, 2), "auth_method": (0x15, "text"), "auth_data": (0x16, "binary"),
    "request_problem_information": (0x17, 1), "will_delay": (0x18, 4),
    "request_response_information": (0x19, 1), "response_information": (0x1A, "text"),
    "server_reference": (0x1C, "text"), "reason_string": (0x1F, "text"), "receive_maximum": (0x21, 2),
    "topic_alias_maximum": (0x22, 2), "topic_alias": (0x23, 2), "maximum_qos": (0x24, 1),
    "retain_available": (0x25, 1), "user_properties": (0x26, "pair"), "maximum_packet_size": (0x27, 4),
    "wildcards_available": (0x28, 1), "subscription_ids_available": (0x29, 1), "shared_available": (0x2A, 1),
}
_PROPERTY_NAMES = {identifier: name for name, (identifier, _) in _PROPERTIES.items()}
_REPEATED = ("subscription_ids", "user_properties")
_ACKNOWLEDGEMENTS = (Type.PUBACK, Type.PUBREC, Type.PUBREL, Type.PUBCOMP)
_FIXED_FLAGS = {Type.PUBREL: 2, Type.SUBSCRIBE: 2, Type.UNSUBSCRIBE: 2}


def as_bytes(value):
    return value if isinstance(value, bytes) else str(value).encode()


def numbers(*bounds):
    """Payloads that show order and gaps: "0", "1" and so on, over a range."""
    return [str(number) for number in range(*bounds)]


@dataclass
class Will:
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False
    properties: dict = field(default_factory=dict)


@dataclass(repr=False)
class Packet:
    """Any packet; each type uses the fields it has."""

    type: Type
    id: int = 0
    reason: int = 0
    properties: dict = field(default_factory=dict)
    # PUBLISH
    topic: str = ""
    payload: bytes = b""
    qos: int = 0
    retain: bool = False
    dup: bool = False
    # CONNECT and CONNACK
    level: int = 0  # the version, plus 0x80 from a bridge
    client_id: str = ""
    clean: bool = False
    keep_alive: int = 0
    will: Will = None
    username: str = None
    password: bytes = None
    session_present: bool = False
    # SUBSCRIBE: (filter, options) pairs. UNSUBSCRIBE: filters. Their answers: reason codes.
    filters: list = field(default_factory=list)
    reasons: list = field(default_factory=list)
    size: int = field(default=0, compare=False)  # on the wire, of a decoded packet
    read_at: float = field(default=0, compare=False)  # on the monotonic clock

    @property
    def text(self):
        return self.payload.decode()

    def __repr__(self):
        values = ((item.name, getattr(self, item.name)) for item in fields(self)[1:-2])
        shown = ", ".join(f"{name}={repr(value)[:200]}" for name, value in values if value)
        return f"{self.type.name}({shown})"


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def _put(encoding, value):
    if isinstance(encoding, int):
        return int(value).to_bytes(encoding, "big")
    if encoding == "varint":
        return varint(value)
    if encoding == "pair":
        return _put("text", value[0]) + _put("text", value[1])
    return _put(2, len(as_bytes(value))) + as_bytes(value)


def _put_properties(properties, version):
    if version != V5:
        return b""
    data = b""
    for name, given in properties.items():
        identifier, encoding = _PROPERTIES[name]
        for value in given if name in _REPEATED else [given]:
            data += bytes([identifier]) + _put(encoding, value)
    return varint(len(data)) + data


def _put_connect(packet, version):
    flags = packet.clean << 1
    tail = _put("text", packet.client_id)
    if will := packet.will:
        flags |= 0x04 | will.qos << 3 | will.retain << 5
        tail += _put_properties(will.properties, version)
        tail += _put("text", will.topic) + _put("binary", will.payload)
    for flag, value in ((0x80, packet.username), (0x40, packet.password)):
        if value is not None:
            flags |= flag
            tail += _put("binary", value)
    return (_put("text", "MQIsdp" if version == V31 else "MQTT") + bytes([packet.level or version, flags])
            + _put(2, packet.keep_alive) + _put_properties(packet.properties, version) + tail)


def _put_body(packet, version):
    identifier = _put(2, packet.id)
    properties = _put_properties(packet.properties, version)
    outcome = b""
    if version == V5 and (packet.reason or packet.properties):
        outcome = bytes([packet.reason]) + properties
    match packet.type:
        case Type.CONNECT:
            return _put_connect(packet, version)
        case Type.CONNACK:
            return bytes([packet.session_present, packet.reason]) + properties
        case Type.PUBLISH:
            head = _put("text", packet.topic) + (identifier if packet.qos else b"")
            return head + properties + as_bytes(packet.payload)
        case Type.SUBSCRIBE:
            filters = (_put("text", name) + bytes([options]) for name, options in packet.filters)
            return identifier + properties + b"".join(filters)
        case Type.UNSUBSCRIBE:
            return identifier + properties + b"".join(_put("text", name) for name in packet.filters)
        case Type.UNSUBACK if version != V5:
            return identifier
        case Type.SUBACK | Type.UNSUBACK:
            return identifier + properties + bytes(packet.reasons)
    return (identifier if packet.type in _ACKNOWLEDGEMENTS else b"") + outcome


def encode(packet, version):
    flags = _FIXED_FLAGS.get(packet.type, 0) | packet.dup << 3 | packet.qos << 1 | packet.retain
    body = _put_body(packet, version)
    return bytes([packet.type << 4 | flags]) + varint(len(body)) + body


class _Reader:
    def __init__(self, data, version):
        self.data, self.version, self.at = data, version, 0

    @property
    def left(self):
        return len(self.data) - self.at

    def take(self, count):
        if count > self.left:
            raise ValueError("the packet ends too early")
        self.at += count
        return self.data[self.at - count:self.at]

    def get(self, encoding):
        if isinstance(encoding, int):
            return int.from_bytes(self.take(encoding), "big")
        if encoding == "varint":
            byte = self.get(1)
            return byte if byte < 128 else byte & 127 | self.get("varint") << 7
        if encoding == "pair":
            return self.get("text"), self.get("text")
        data = self.take(self.get(2))
        return data.decode() if encoding == "text" else data

    def properties(self):
        found = {}
        block = _Reader(self.take(self.get("varint")) if self.version == V5 else b"", self.version)
        while block.left:
            name = _PROPERTY_NAMES[block.get(1)]
            value = block.get(_PROPERTIES[name][1])
            if name in _REPEATED:
                found.setdefault(name, []).append(value)
            elif name in found:
                raise ValueError(f"{name} is repeated")
            else:
                found[name] = value
        return found


def _get_connect(packet, reader):
    reader.get("text")
    packet.level, flags, packet.keep_alive = reader.get(1), reader.get(1), reader.get(2)
    reader.version = packet.level & 0x7F
    packet.clean = bool(flags & 0x02)
    packet.properties, packet.client_id = reader.properties(), reader.get("text")
    if flags & 0x04:
        properties = reader.properties()
        packet.will = Will(reader.get("text"), reader.get("binary"), flags >> 3 & 3, bool(flags & 0x20),
                           properties)
    packet.username = reader.get("text") if flags & 0x80 else None
    packet.password = reader.get("binary") if flags & 0x40 else None


def _get_body(packet, flags, reader):
    match packet.type:
        case Type.CONNECT:
            _get_connect(packet, reader)
        case Type.CONNACK:
            packet.session_present, packet.reason = bool(reader.get(1)), reader.get(1)
            # A server that does not speak version 5 refuses it in the older form.
            packet.properties = reader.properties() if reader.left or not packet.reason else {}
        case Type.PUBLISH:
            packet.dup, packet.qos, packet.retain = bool(flags & 8), flags >> 1 & 3, bool(flags & 1)
            packet.topic, packet.id = reader.get("text"), reader.get(2) if packet.qos else 0
            packet.properties, packet.payload = reader.properties(), reader.take(reader.left)
        case Type.SUBSCRIBE | Type.UNSUBSCRIBE:
            packet.id, packet.properties = reader.get(2), reader.properties()
            while reader.left:
                name = reader.get("text")
                packet.filters.append((name, reader.get(1)) if packet.type == Type.SUBSCRIBE else name)
        case Type.SUBACK | Type.UNSUBACK:
            packet.id, packet.properties = reader.get(2), reader.properties()
            if reader.version == V5 or packet.type == Type.SUBACK:
                packet.reasons = list(reader.take(reader.left))
        case Type.PINGREQ | Type.PINGRESP:
            pass
        case _:
            packet.id = reader.get(2) if packet.type in _ACKNOWLEDGEMENTS else 0
            if reader.version == V5:
                packet.reason = reader.get(1) if reader.left else 0
                packet.properties = reader.properties() if reader.left else {}


def take_packet(buffer, version):
    """Removes the first packet from a bytearray and returns it; None if it is not complete."""
    header = _Reader(bytes(buffer[:5]), version)
    try:
        first, length = header.get(1), header.get("varint")
    except ValueError:
        return None
    size = header.at + length
    if len(buffer) < size:
        return None
    packet = Packet(Type(first >> 4), size=size)
    reader = _Reader(bytes(buffer[header.at:size]), version)
    _get_body(packet, first & 15, reader)
    if reader.left or (packet.type != Type.PUBLISH and first & 15 != _FIXED_FLAGS.get(packet.type, 0)):
        raise ValueError(f"{packet} has wrong flags or bytes left over")
    del buffer[:size]
    return packet
