"""The running station: acquisition, the store, MQTT and the command line."""

__version__ = "0.1.0"
