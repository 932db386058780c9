"""The reader for masks as image files: in a folder beside the photos' folder, or beside the photos themselves."""

from myna.data.formats.found import Found, Sheet
from myna.data.formats.listing import Listing
from myna.data.formats.mask_files import photo_stems
from myna.data.formats.pairing import pair
from myna.data.formats.split_lists import image_sets


def read_mask_folders(listing: Listing) -> Found | None:
    if not listing.masks or not (pairs := pair(listing.top, listing.photos, listing.masks, photo_stems)):
        return None
    found = Found(listing, "masks", sources=set(listing.masks))
    splits = image_sets(listing, "segmentation") or image_sets(listing, "main")
    found.add_all({photo: (Sheet(mask), mask) for photo, mask in pairs.items()}, splits)
    found.skip_labels(sorted(set(listing.masks).difference(pairs.values())), "mask without a photo")
    return found
