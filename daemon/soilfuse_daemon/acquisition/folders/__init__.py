"""Watched folders: instruments with no protocol, through the files that they save. No file is ever changed."""
