"""The licence of a backbone's weights. A run holds those weights, so their terms travel with it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from myna.features.backbones.backbone import Spec

UNKNOWN = "unknown"  # As timm and the Hugging Face Hub spell it.
# These ask for credit at most.
_PERMISSIVE = re.compile(r"apache(-2\.0)?|mit|bsd(-[23]-clause(-clear)?)?|isc|zlib|unlicense|cc0-1\.0|cc-by-\d\.\d")


def model_card_licence(folder: Path) -> str | None:
    """From the YAML block that opens a model card. The Hub says `other` for a licence that has a name of its own."""
    import yaml

    with suppress(OSError, ValueError, yaml.YAMLError, AttributeError):
        before, block, _ = re.split(r"(?m)^---\s*$", (folder / "README.md").read_text("utf-8-sig"), maxsplit=2)
        card = {} if before.strip() else yaml.safe_load(block)
        licence = card.get("license_name") or card.get("license")
        return ", ".join(map(str, licence)) if isinstance(licence, list) else licence and str(licence)
    return None


def licence_remarks(spec: Spec) -> Iterator[str]:
    advice = "The model holds its weights, so check their terms before you share it or use it commercially."
    if spec.licence == UNKNOWN:
        yield f"The licence of {spec.name} is not stated. {advice}"
    elif spec.licence and not _PERMISSIVE.fullmatch(spec.licence.lower()):
        yield f"The licence of {spec.name} is {spec.licence}, which is not one of the permissive ones. {advice}"
