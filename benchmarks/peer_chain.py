"""The peer chain, run in the peers' own environment: ``python peer_chain.py OUTPUT TEMPLATE SCAN...``.

brainextractor strips each head. ANTs then corrects its bias, segments it and aligns it to the template.
"""

import sys
from pathlib import Path

import ants
import nibabel as nib
from brainextractor import BrainExtractor


def main(output: str, template: str, *scans: str) -> None:
    fixed = ants.image_read(template)
    for index, scan in enumerate(scans):
        mask_file = str(Path(output, f"{index}_mask.nii.gz"))
        extractor = BrainExtractor(img=nib.load(scan))
        extractor.run()
        extractor.save_mask(mask_file)
        head = ants.image_read(scan)
        mask = head.new_image_like(ants.image_read(mask_file).numpy())
        brain = ants.n4_bias_field_correction(head, mask=mask) * mask
        tissues = ants.atropos(a=brain, x=mask, i="otsu[3]", c="[3,0]", m="[0.1,1x1x1]")["segmentation"]
        ants.image_write(tissues, str(Path(output, f"{index}_dseg.nii.gz")))
        ants.registration(fixed, brain, "AffineFast", outprefix=str(Path(output, f"{index}_")))


if __name__ == "__main__":
    main(*sys.argv[1:])
