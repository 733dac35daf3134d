"""Reads the texts, images and sounds for a hub model, from the user's `--data` or from the built-in samples."""

import importlib.util
import wave
from pathlib import Path
from typing import Any

import torch

from halfwise.base.text import decode_text
from halfwise.errors import HalfwiseError

# A capture stores its batches, and each new shape costs four traces.
MAX_SAMPLES = 32

MAX_SECONDS = 30

OWN_LABELS = "The samples have no labels, so the loss is taken against the stored model's own top predictions."
NOISE = "The inputs are random, since the folder holds no tokenizer or processor. Real data reaches other values."

_SENTENCES = [
    "The harbour was quiet that morning, and the boats had not yet gone out.",
    "She added the flour slowly, stirring until the sauce began to thicken.",
    "Prices rose by 3.2 percent in March, mostly because of fuel and rent.",
    "If the test fails again, check whether the cable is plugged in.",
    "Glaciers carry stones for centuries and leave them far from home.",
    "Nobody expected the youngest player to score twice in the final.",
    "Could you send me the report before the meeting on Thursday?",
    "The old bridge was closed for repairs, so we took the ferry instead.",
]

# Photographs that scikit-image installs.
_PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png"]
_PHOTOGRAPHS += ["coins.png", "brick.png"]
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".tif", ".tiff"}


def is_sample_note(note: str) -> bool:
    """Whether a report's note is about the inputs, and so must go when they are replaced."""
    return note == OWN_LABELS or note.startswith(("The inputs are", "Samples are cut", "The loss is that of"))


def _limited(items: list[Any], data: Path, notes: list[str]) -> list[Any]:
    if len(items) > MAX_SAMPLES:
        notes.append(f"The inputs are the first {MAX_SAMPLES} of the {len(items)} samples in {data}.")
    return items[:MAX_SAMPLES]


def _files(data: Path, suffixes: set[str], what: str, notes: list[str]) -> list[Path]:
    candidates = sorted(data.rglob("*")) if data.is_dir() else [data]
    files = [path for path in candidates if path.suffix.lower() in suffixes and not path.name.startswith(".")]
    if not files:
        raise HalfwiseError(f"This model takes {what}, and {data} holds none. Give --data a folder of {what}.")
    return _limited(files, data, notes)


def texts(data: Path | None, notes: list[str]) -> list[str]:
    """Returns the lines of the text file `data`, or else the built-in sentences."""
    if data is None:
        notes.append("The inputs are built-in sentences. Your own data may reach other values.")
        return _SENTENCES
    if data.is_dir():
        raise HalfwiseError(f"This model takes text, and {data} is a folder. Give --data a file with a sample a line.")
    content = data.read_bytes()
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise HalfwiseError(f"{data} is not UTF-8 text (see line {line}). Save it as UTF-8.") from error
    if "\0" in text:
        raise HalfwiseError(f"{data} holds zero bytes, so it is not UTF-8 text. Save it as UTF-8.")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        raise HalfwiseError(f"{data} is empty. Put one sample on each line.")
    return _limited(lines, data, notes)


def images(data: Path | None, notes: list[str]) -> list[Any]:
    """Returns the images in `data`, or else the built-in photographs, as upright PIL images in RGB."""
    from PIL import Image, ImageOps

    if data is not None:
        files = _files(data, _IMAGE_SUFFIXES, "images", notes)
    elif (package := importlib.util.find_spec("skimage")) and package.origin:
        files = [Path(package.origin).with_name("data") / name for name in _PHOTOGRAPHS]
        notes.append("The inputs are built-in photographs. Your own data may reach other values.")
    else:
        raise HalfwiseError("The built-in photographs come with scikit-image. Install it, or give --data.")

    def load(path: Path) -> Any:
        try:
            with Image.open(path) as image:
                if image.mode in ("I", "F"):
                    raise HalfwiseError(f"{path} has 32-bit values of no fixed range. Give your arrays with --inputs.")
                upright = ImageOps.exif_transpose(image)
                if image.mode.startswith("I;16"):  # converting would clip it at 255
                    upright = upright.convert("I").point(lambda value: value / 257)
                return upright.convert("RGB")
        except OSError as error:
            raise HalfwiseError(f"{path} cannot be read as an image. Remove it or save it again.") from error

    return [load(path) for path in files]


def _read_wav(path: Path, rate: int) -> Any:
    import numpy as np

    try:
        with wave.open(str(path)) as file:
            width, channels, own_rate = file.getsampwidth(), file.getnchannels(), file.getframerate()
            frames = np.frombuffer(file.readframes(file.getnframes()), np.uint8).reshape(-1, channels, width)
    except (wave.Error, EOFError, ValueError) as error:
        raise HalfwiseError(f"{path} cannot be read ({error}). Save it as a 16-bit PCM WAV file.") from error
    if frames.size == 0:
        raise HalfwiseError(f"{path} holds no sound. Remove it.")
    padded = np.zeros((len(frames), channels, 4), np.uint8)
    padded[..., 4 - width :] = frames ^ 0x80 if width == 1 else frames  # 8-bit samples alone are unsigned
    mono = torch.from_numpy(padded.view("<i4").mean(axis=(1, 2)) / 2**31)
    length = max(1, round(len(mono) * rate / own_rate))
    return (torch.fft.irfft(torch.fft.rfft(mono), length) * length / len(mono)).float().numpy()


def recordings(data: Path | None, rate: int, notes: list[str]) -> list[Any]:
    """Returns the WAV files in `data`, or else the built-in speech, as mono waveforms with `rate` samples a second."""
    if data is None:
        notes.append("The inputs are built-in sentences in a synthetic voice. Your own data may reach other values.")
    files = _files(data or Path(__file__).with_name("speech"), {".wav"}, "WAV files", notes)
    sounds = [_read_wav(path, rate) for path in files]
    if any(len(sound) > MAX_SECONDS * rate for sound in sounds):
        notes.append(f"Samples are cut at {MAX_SECONDS} seconds.")
    return [sound[: MAX_SECONDS * rate] for sound in sounds]
