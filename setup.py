"""Installs the top-level ``bundles`` folder as ``monai_ad.bundles``. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["monai_ad*"]), "monai_ad.bundles"],
    package_dir={"monai_ad.bundles": "bundles"},
    package_data={
        "monai_ad": ["py.typed"],
        "monai_ad.bundles": ["*/LICENSE", "*/*/*", "*/configs/*/*"],
        "monai_ad.reports": ["*.html"],
    },
)
