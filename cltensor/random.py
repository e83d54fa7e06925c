"""Random numbers, generated on the device."""
