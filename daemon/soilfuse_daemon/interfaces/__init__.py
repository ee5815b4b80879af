"""The ways in: the terminal, MQTT and the page. All of them share one table of commands."""
