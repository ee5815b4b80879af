"""The operator's page, served by the daemon with nothing from the internet."""
