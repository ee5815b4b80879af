"""MQTT: the publisher, its link to the broker, and requests."""
