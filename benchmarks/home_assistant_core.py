"""Home Assistant's core with only its MQTT integration, run by the Python that has it. It serves and looks up nothing.

Its arguments are a folder and the broker's port. For each line of input it prints every entity's state, as JSON.
"""

import asyncio
import json
import sys

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components.mqtt.config_flow import FlowHandler


async def main(folder, port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components |= {"http", "file_upload", "websocket_api"}  # as if set up, so that no server starts
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="",
        data={"broker": "127.0.0.1", "port": int(port), "protocol": "5"},
        options={},
        source="user",
        version=FlowHandler.VERSION,
        minor_version=FlowHandler.MINOR_VERSION,
        unique_id=None,
        discovery_keys={},
        subentries_data=(),
    )
    await hass.config_entries.async_add(entry)
    while await asyncio.to_thread(sys.stdin.readline):
        states = {
            each.name: [each.state, each.attributes.get("unit_of_measurement")] for each in hass.states.async_all()
        }
        print(json.dumps(states), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
