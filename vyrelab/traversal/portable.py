"""Devices in what is pickled. An adapter cannot leave its process, but its description can."""

from __future__ import annotations

from dataclasses import replace

from vyrelab.runtime.devices import Device, DeviceLike, devices


def described(device: Device) -> Device:
    return replace(device, _adapter=None)


def found_again(which: DeviceLike) -> DeviceLike:
    """For a description, the device here that fits it, or None if there is none. Anything else stays as it is."""
    if not isinstance(which, Device) or which.kind == "reference" or which._adapter is not None:
        return which
    return next((each for each in devices() if str(each) == str(which)), None)
