"""Sizes in sentences."""


def format_bytes(count: float) -> str:
    """Formats a size in decimal units, as `formatBytes` in core/base/Text.h does: "46.8 MB"."""
    if count < 1000:
        return f"{count:.0f} B"
    power = next((power for power in range(1, 4) if count / 1000**power < 999.95), 4)
    return f"{count / 1000**power:.1f} {' kMGT'[power]}B"
