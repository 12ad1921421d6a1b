# JupyterLab and a software GPU on Linux, with no root. From this folder: conda env create -f environment-linux.yml
name: vyrelab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - mesa-lavapipe>=26.1
  - libvulkan-loader
  - pip:
      - .[lab]
