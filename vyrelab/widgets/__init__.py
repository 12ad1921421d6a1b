"""ipywidgets explorers and IPython magics."""
