"""XRF instruments, one a file."""
