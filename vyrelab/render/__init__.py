"""Views, plots and exports. This stands above the core, and reads only its public members."""
