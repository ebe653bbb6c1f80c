"""Numbers as people read them."""


def number(value: float) -> str:
    """Three digits of a fraction, and every digit of a whole."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compact(value: float) -> str:
    """For an axis, where there is room for five characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """In the two largest units."""
    if seconds < 59.95:
        return f"{round(seconds, 2 if seconds < 10 else 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes, "min"), (rest, "s")]
    if minutes >= 60:
        hours, rest = divmod(round(seconds / 60), 60)
        parts = [(hours, "h"), (rest, "min")]
        if hours >= 48:
            days, rest = divmod(round(seconds / 3600), 24)
            parts = [(days, "d"), (rest, "h")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def moment(timestamp: str) -> str:
    return timestamp[:19].replace("T", " ") + " UTC"
