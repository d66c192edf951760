"""The binary form of Avro's integers and bytes, and the bound on what a value may decode to."""

from io import BytesIO

from rp_connect._avro.errors import Mismatch

# A value may have BASE_PARTS fields and items, and PARTS_PER_BYTE more for each of its bytes. Nulls and records take
# no bytes themselves, so without a bound a few bytes could stand for any amount of memory.
BASE_PARTS = 4096
PARTS_PER_BYTE = 8

MAX_BYTES = 256 << 20
# Roughly what Python needs for a dict or a list, and for each thing in it.
COLLECTION_BYTES, FIELD_BYTES, ITEM_BYTES = 128, 24, 16

TRUNCATED = "the data ends too soon"


class Source(BytesIO):
    """Bytes to decode. Reading an integer past their end raises `IndexError`."""

    __slots__ = ("memory", "parts")

    parts: int
    """How many more fields and items there may be."""
    memory: float
    """How many more bytes the decoded records, lists and maps may take, by an estimate."""

    def expect_end(self) -> None:
        if rest := self.read():
            raise Mismatch(f"{len(rest)} bytes are left over after the value")


class TooManyParts(Mismatch):
    def __init__(self) -> None:
        super().__init__(f"too many fields and items: the limit is {BASE_PARTS}, plus {PARTS_PER_BYTE} for each byte")


class TooLarge(Mismatch):
    def __init__(self) -> None:
        super().__init__(f"it is highly compressed, and would take more than {MAX_BYTES >> 20} MiB once decoded")


def allowed_parts(size: int) -> int:
    return BASE_PARTS + PARTS_PER_BYTE * size


def read_long(source: Source) -> int:
    number = source.read(1)[0]
    if number > 0x7F:
        number, shift, byte = number & 0x7F, 7, number
        while byte > 0x7F:
            byte = source.read(1)[0]
            if shift == 63 and byte > 1:
                raise Mismatch("an integer is longer than 64 bits")
            number |= (byte & 0x7F) << shift
            shift += 7
    return (number >> 1) ^ -(number & 1)


def read_bytes(source: Source) -> bytes:
    size = read_long(source)
    data = source.read(size)
    if len(data) != size:
        raise Mismatch(TRUNCATED if size > 0 else f"{size} is not a length")
    return data


def write_long(number: int, out: bytearray) -> None:
    number = (number << 1) ^ (number >> 63)
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


def write_bytes(data: bytes, out: bytearray) -> None:
    write_long(len(data), out)
    out += data
