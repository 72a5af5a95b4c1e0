"""The files that ship with tokenpace."""

from pathlib import Path


def asset_path(*parts: str) -> Path:
    """A shipped file: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    checkout = package.parent
    root = checkout / "assets" if (checkout / "pyproject.toml").is_file() else package / "_assets"
    return root.joinpath(*parts)
