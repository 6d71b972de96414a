"""The parts of test_soak.py."""
