"""The one error of the lab."""


class LabError(Exception):
    """A product cannot be installed, started or recorded. It is reported, and the others go on."""


def last_lines(output: bytes, count: int = 20) -> str:
    """The end of what a program printed, indented to follow a message."""
    lines = output.decode(errors="replace").strip().splitlines()[-count:]
    return "".join(f"\n    {line[:300]}" for line in lines)
