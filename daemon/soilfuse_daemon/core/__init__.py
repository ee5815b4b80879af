"""What every part of the station shares: its configuration, messages, events and threads."""
