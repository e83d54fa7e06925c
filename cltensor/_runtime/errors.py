"""The runtime's exceptions."""


class DeviceError(RuntimeError):
    """A device is missing, or its driver failed."""


class BuildError(DeviceError):
    """A driver could not compile a kernel. `source` is all that it was given, if that is known."""

    def __init__(self, message: str, source: str = "") -> None:
        super().__init__(message)
        self.source = source
