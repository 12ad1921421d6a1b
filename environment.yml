# vyrelab and JupyterLab, on any system. From this folder: conda env create -f environment.yml
# On Linux with no GPU, use environment-linux.yml, which adds a software one. conda cannot choose packages by system.
name: vyrelab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - networkx>=3.5
  - pyarrow>=16
  - pip
  - pip:
      - .[lab]
