"""Finds a body with a given `favicon_hash`. MurmurHash3 is no cryptographic hash: it can be run backwards."""

from itertools import count

from policyql.functions.codecs import base64, base64_decode

_WORD = 2**32
# Nine bytes and the three that are solved for are four blocks of base64, and a line break.
_HASHED_BYTES = 17


def icon_with_hash(wanted: int) -> bytes:
    """Tries one beginning after another, until the last block that it needs is valid base64: 1 in 256."""
    after_blocks = _before_mixing(wanted % _WORD) ^ _HASHED_BYTES ^ _scrambled(ord("\n"))
    before_turning = _rotated(_divided(after_blocks - 0xE6546B64, 5), 32 - 13)
    for number in count():
        beginning, state = b"icon%05d" % number, 0
        encoded = base64(beginning)
        for start in range(0, len(encoded), 4):
            block = int.from_bytes(encoded[start : start + 4], "little")
            state = (_rotated(state ^ _scrambled(block), 13) * 5 + 0xE6546B64) % _WORD
        last = _unscrambled(before_turning ^ state).to_bytes(4, "little")
        if len(ending := base64_decode(last)) == 3:
            break
    return beginning + ending


def _before_mixing(state: int) -> int:
    state = _divided(state ^ state >> 16, 0xC2B2AE35)
    state = _divided(state ^ state >> 13 ^ state >> 26, 0x85EBCA6B)
    return state ^ state >> 16


def _scrambled(block: int) -> int:
    return _rotated(block * 0xCC9E2D51 % _WORD, 15) * 0x1B873593 % _WORD


def _unscrambled(block: int) -> int:
    return _divided(_rotated(_divided(block, 0x1B873593), 32 - 15), 0xCC9E2D51)


def _divided(number: int, odd: int) -> int:
    return number * pow(odd, -1, _WORD) % _WORD


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) % _WORD
