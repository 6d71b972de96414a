"""Helpers and constants that several test files share. No test file imports another."""
