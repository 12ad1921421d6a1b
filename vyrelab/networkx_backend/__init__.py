"""NetworkX's unweighted searches and distances, by `bfs` and `bfs_batch`. Every `import networkx` runs this file."""
