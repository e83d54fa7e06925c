"""The runtime's exceptions."""


class DeviceError(RuntimeError):
    """A device is missing, or its driver failed."""


class BuildError(DeviceError):
    """A driver could not compile a kernel."""
