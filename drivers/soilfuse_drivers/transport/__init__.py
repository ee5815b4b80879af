"""Moving bytes over TCP, serial ports and USB, apart from their meaning."""
