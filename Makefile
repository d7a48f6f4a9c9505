PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo label test lint benchmark weights

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	mkdir -p demo
	$(BIN)/python -c "from nilearn import datasets; datasets.load_mni152_template().to_filename('demo/icbm152.nii.gz')"
	$(BIN)/monai-ad predict demo/icbm152.nii.gz --output demo/results --overwrite
	cat demo/results/results.csv

test: .venv/installed .venv-label/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet antspyx brainextractor
	touch $@

benchmark: .venv/installed .venv-label/installed .venv-peers/installed
	$(BIN)/python -m benchmarks $(or $(DATA),$(error set DATA to the data folder)) --peers .venv-peers/bin/python \
		$(if $(ONLY),--only $(ONLY))

SEGMENTER := bundles/brain_tissue_segmentation
CLASSIFIER := bundles/alzheimer_classification

# MONAI Label pins old versions of numpy and pydicom, so it gets an environment of its own that borrows from .venv.
.venv-label/installed: label-requirements.txt | .venv/installed
	$(BIN)/python -m venv --clear --without-pip .venv-label
	$(BIN)/python -c "import site; print('import site; site.addsitedir(%a)' % site.getsitepackages()[0])" \
		> "$$(echo .venv-label/lib/python*/site-packages)/borrowed.pth"
	.venv-label/bin/python -m pip install --quiet --no-compile --requirement label-requirements.txt
	.venv-label/bin/python -m pip install --quiet --no-compile --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

# The paths go through the environment unexpanded, so that they may hold any character.
label: override export STUDIES := $(value STUDIES)
label: override export SEGMENTER := $(value SEGMENTER)
label: override export CLASSIFIER := $(value CLASSIFIER)
label: .venv/installed .venv-label/installed
	.venv-label/bin/python -m monai_ad.apps.label --port $(or $(PORT),8000) \
		--segmenter="$$SEGMENTER" --classifier="$$CLASSIFIER" -- "$$STUDIES"

weights: .venv/installed
	$(BIN)/python -c "from monai_ad.transforms.atlas import make_atlas; make_atlas('$(SEGMENTER)/models/atlas.pt')"
	$(BIN)/monai-ad train $(or $(DATA),$(error set DATA to the data folder))/ixi-2mm/manifest.csv \
		--task tissue --epochs 300 --label_maps $(DATA)/head-label-maps --output runs/tissue
	cp runs/tissue/models/* $(SEGMENTER)/models/
	$(BIN)/monai-ad train $(DATA)/oasis1-coronal/manifest.csv --folds 5 --repeats 3 --output runs/binary
	cp runs/binary/models/* $(CLASSIFIER)/models/
