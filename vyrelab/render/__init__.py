"""Plain data in; HTML, DOT, SVG and plots out."""
