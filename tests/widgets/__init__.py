"""A package, so that the browser of `conftest.py` closes when these tests are done."""
