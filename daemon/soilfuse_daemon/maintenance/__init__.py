"""Backups, and the doctor."""
