"""Turns the bytes of a user's text file into text."""

import codecs


def encoding_of(start: bytes) -> str:
    """Returns the encoding of a file that begins so: UTF-16 if it has that byte order mark, and otherwise UTF-8."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decodes a whole file. Drops a byte order mark, and a trailing odd byte of UTF-16."""
    if encoding_of(content) == "utf-16":
        return content[: len(content) // 2 * 2].decode("utf-16")
    return content.decode("utf-8-sig", errors)
