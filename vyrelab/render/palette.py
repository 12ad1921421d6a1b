"""The colours. Each is of middle lightness, with a contrast of over 4 to 1 against both white and near-black."""

BLUE, GREEN, RED, AMBER, PURPLE, GREY = "#2f7bd1", "#1f8f55", "#d8502b", "#a87408", "#9560d6", "#777d87"
TEAL, PINK = "#128a96", "#cf4d90"


def tint(colour: str, opacity: float = 0.14) -> str:
    """The colour made see-through, so that it suits whatever lies behind it."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
