# micromamba create -f environment.yml, from the root of a clone. Then: make book VENV="$CONDA_PREFIX"
name: dpbook
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.15
  - pip
  - make
  - pip:
      # PyTorch, Opacus and the Sphinx extensions come from pip, at the versions that the book pins.
      - --constraint constraints.txt
      - --editable .[book,test,lab]
