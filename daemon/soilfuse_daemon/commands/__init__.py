"""Every command, once. The terminal, the page and MQTT all come here."""
