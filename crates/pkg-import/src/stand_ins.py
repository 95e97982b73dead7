"""What hone puts in place of members that ask Spack's internals, or run a program to learn a path.

A member here replaces that of the same name, in the class of the same name. The importer interprets
this file; Python never runs it.
"""

import os

from spack.package import *


class Python:
    """The layout of CPython on Unix, which Spack asks the interpreter for."""

    @property
    def command(self) -> Executable:
        names = [f"python{self.spec['python'].version.up_to(it)}" for it in [2, 1]] + ["python"]
        # A directory of shims has its programs at its top.
        for directory in [self.prefix.bin, self.prefix]:
            for name in names:
                if is_exe(join_path(directory, name)):
                    return Executable(join_path(directory, name))
        raise RuntimeError(f"{self.prefix} has no Python {self.spec['python'].version}")

    @property
    def home(self) -> str:
        return self.prefix

    @property
    def include(self) -> str:
        return f"include/python{self.spec['python'].version.up_to(2)}"

    @property
    def purelib(self) -> str:
        return f"lib/python{self.spec['python'].version.up_to(2)}/site-packages"

    platlib = purelib

    @property
    def headers(self) -> HeaderList:
        found = find_headers("Python", join_path(self.prefix, self.include))
        if not found:
            raise RuntimeError(f"{self.prefix} has no headers of Python {self.spec['python'].version}")
        found.directories = [os.path.dirname(found[0])]
        return found

    @property
    def libs(self) -> list[str]:
        name = f"libpython{self.spec['python'].version.up_to(2)}"
        is_static = self.spec.satisfies("~shared")
        found = find_libraries(name, self.prefix, shared=not is_static, recursive=True)
        if not found:
            raise RuntimeError(f"{self.prefix} has no {name}")
        return found

    def setup_dependent_build_environment(self, env: object, dependent_spec: object) -> None:
        """Spack's only makes extensions link through its own wrappers of the compilers."""


class PythonVenv(Python):
    """A virtual environment has the layout of its interpreter."""


class Openjdk:
    """Spack's `home` differs from the prefix only on macOS, where it runs `java_home`."""

    home = property(lambda self: self.prefix)


Jdk = Openjdk


class Geant4DataPackage:
    def validate_or_raise_attr(self, attr: str) -> None:
        """Spack's only checks that a subclass sets a constant, which it finds by its name."""
