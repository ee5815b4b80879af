"""The running station: acquisition, the store, MQTT and the command line."""
