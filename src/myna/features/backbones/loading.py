"""Getting a pretrained backbone. Only its first use imports timm or touches the network: then the cache has it."""

import hashlib
from pathlib import Path

from myna.features import cache
from myna.features.backbones.backbone import Backbone, Spec
from myna.state import State, key_of

_RECIPE = 2  # Raise this when preparing a backbone gives another result.


def backbone_name(source: str) -> str:
    """A folder goes by its name, since its path must stay out of the run."""
    return Path(source).resolve().name if Path(source).is_dir() else source.removeprefix("timm/")


def pretrained_backbone(source: str, size: int | None, any_size: bool = False) -> Backbone:
    """By its timm name, or from a folder. With `any_size` it keeps its own size, and adapts to each photo's."""
    folder, name = Path(source) if Path(source).is_dir() else None, backbone_name(source)
    key = key_of(recipe=_RECIPE, name=name, size=size, any_size=any_size, files=folder and _file_hashes(folder))

    def prepared() -> State:
        from myna.features.backbones.pretrained import prepare

        return prepare(name, folder, size, any_size).state

    state = cache.remembered(key, prepared)
    return Backbone(Spec(**state.metadata), state.arrays)


def _file_hashes(folder: Path) -> dict[str, str]:
    hashes = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
