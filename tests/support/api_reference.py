"""docs/api.md, from the public names' docstrings. `make docs` writes it."""

import inspect

import soilfuse_calibration
from support.data import PROJECT

PATH = PROJECT / "docs/api.md"
_HEAD = """# API reference

The public names of `soilfuse_calibration`. [Python API](python.md) shows them at work. `make docs` writes this page
from their docstrings.
"""


def _entry(heading, name, thing):
    call = ""
    if inspect.isroutine(thing) or hasattr(thing, "fit"):
        parameters = [each for each in inspect.signature(thing).parameters if each != "self"]
        call = f"`{name}({', '.join(parameters)})`\n\n"
    summary, _, rest = inspect.getdoc(thing).partition("\n\n")
    return f"{heading} {name}\n\n{call}{summary}\n" + (f"\n```text\n{rest}\n```\n" if rest else "")


def reference():
    entries = [_HEAD]
    for name in soilfuse_calibration.__all__:
        thing = getattr(soilfuse_calibration, name)
        entries.append(_entry("##", name, thing))
        for method, member in vars(thing).items() if inspect.isclass(thing) else ():
            is_ours = inspect.isfunction(member) or isinstance(member, classmethod)
            if is_ours and not method.startswith(("_", "set_")) and getattr(thing, method).__doc__:
                entries.append(_entry("###", f"{name}.{method}", getattr(thing, method)))
    return "\n".join(entries)


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
