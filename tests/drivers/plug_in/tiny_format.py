"""A file format from another package: the line TINY, then a wavelength and a reflectance on each line."""

from soilfuse_drivers.files.recorded import Recorded, reflectance_scan, table


def recognises(head):
    return head[0] == "TINY"


def read(lines, ends_whole, options):
    rows = table(lines[1:], 2, None, ends_whole)
    return [Recorded(reflectance_scan(rows[:, 0], rows[:, 1], "Tiny spectrometer"))]
