"""Decodes pictures and sounds."""

import io
from pathlib import Path
from typing import Any

from halfwise.errors import HalfwiseError, first_line
from halfwise.reading.messages import Sample

SUFFIXES = {
    "image": {
        ".png",
        ".jpg",
        ".jpeg",
        ".jfif",
        ".bmp",
        ".webp",
        ".gif",
        ".tif",
        ".tiff",
        ".avif",
        ".heic",
        ".ppm",
        ".pgm",
    },
    "audio": {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".caf", ".m4a", ".aac", ".wma"},
    "text": {".txt"},
}
"""The files that are samples of each kind. A few cannot be decoded, and are listed so that they are refused by name."""

Encoded = Path | bytes


def _opened(encoded: Encoded) -> Any:
    return io.BytesIO(encoded) if isinstance(encoded, bytes) else encoded.open("rb")


def decode_picture(encoded: Encoded, place: str, sample: Sample) -> None:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with _opened(encoded) as file, Image.open(file) as image:
            if image.mode in ("I", "F"):
                raise HalfwiseError(f"{place} has 32-bit values of no fixed range. Give your arrays with --inputs.")
            upright = ImageOps.exif_transpose(image)
            if image.mode.startswith("I;16"):  # converting would clip it at 255
                upright = upright.convert("I").point(lambda value: value / 257)
            sample.size, sample.content = upright.size, upright.convert("RGB").tobytes()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else first_line(error)
        raise HalfwiseError(f"{place} cannot be read as a picture ({cause}). Remove it or save it again.") from None


def _read_sound(encoded: Encoded, place: str, read: Any) -> Any:
    import soundfile

    try:
        with _opened(encoded) as file, soundfile.SoundFile(file) as sound:
            if sound.frames == 0:
                raise HalfwiseError(f"{place} holds no sound. Remove it.")
            return read(sound)
    except (OSError, soundfile.SoundFileError) as error:
        cause = str(getattr(error, "error_string", error)).rstrip(".")
        raise HalfwiseError(f"{place} cannot be read as sound ({cause}). Save it as WAV, FLAC, MP3 or Ogg.") from None


def seconds_of(encoded: Encoded, place: str) -> float:
    return float(_read_sound(encoded, place, lambda sound: sound.frames / sound.samplerate))


def decode_sound(encoded: Encoded, place: str, rate: int, sample: Sample) -> None:
    import numpy as np

    frames, own_rate = _read_sound(encoded, place, lambda sound: (sound.read(always_2d=True), sound.samplerate))
    mono = frames.mean(axis=1)
    if not len(mono) or not np.isfinite(mono).all():
        raise HalfwiseError(f"{place} is damaged: it holds no sound, or inf or NaN. Remove it or save it again.")
    if own_rate != rate:
        length = max(1, round(len(mono) * rate / own_rate))
        mono = np.fft.irfft(np.fft.rfft(mono), length) * length / len(mono)
    sample.content = mono.astype(np.float32).tobytes()
