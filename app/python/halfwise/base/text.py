"""Turns the bytes of a user's text file into text."""

import codecs


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, or UTF-16 with a byte order mark. Drops the mark, and a trailing odd byte of UTF-16."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content[: len(content) // 2 * 2].decode("utf-16")
    return content.decode("utf-8-sig", errors)
