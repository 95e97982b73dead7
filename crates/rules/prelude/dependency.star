"""Libraries and programs that hone builds from recipes."""

load("@hone/providers.star", "cc_info")

PackageInfo = provider(
    doc = "The package that `dependency` has installed or found.",
    fields = {
        "name": provider_field(str, doc = "For a virtual package, that of its provider."),
        "version": provider_field(str),
        "variants": provider_field(dict[str, bool | list[str]], doc = "Each is a bool, or the list of its values."),
        "prefix": provider_field(str, doc = "The absolute directory that has its `bin`, `include` and `lib`."),
    },
)

def _installed(ctx: Context) -> list[Provider]:
    package = json.decode(ctx.attrs.package)
    flags, link = package["compile_flags"], package["link_flags"]
    return [
        DefaultInfo(),
        cc_info(ctx, flags = flags, link = link, is_cxx = package["is_cxx"], pkg_config = struct(requires = [], cflags = [flags], libs = [link])),
        PackageInfo(name = package["name"], version = package["version"], variants = package["switches"] | package["choices"], prefix = package["prefix"]),
    ]

_dependency = rule(impl = _installed, attrs = {"package": attrs.any()})

def dependency(spec: str, *, modules: list[str] | None = None, host: bool = False) -> Target:
    """A target for a [package](packages.md), which is built as the project is, unless it is installed already.

    The specs of all calls are solved together, so a program gets one version of each package.

    Args:
        spec: Such as `"zstd@1.5: ~shared"`.
        modules: Those of its pkg-config modules to use. The default is all, or without any, all its libraries.
        host: Build it for this machine, without sanitizers, LTO or profiles: for a program that the build runs, or a target with `host = True`.

    Examples:
        ```python
        inih = dependency("inih@59: ~shared", modules = ["inih"])
        cc_binary("app", srcs = ["hello.c"], deps = [inih], defines = {"INIH_VERSION": inih[PackageInfo].version})
        ```
    """
    package = describe_package(spec, modules = modules, host = host)
    count = getattr(project_settings(), "dependency_calls", 0) + 1
    project_settings(dependency_calls = count)
    return _dependency("dependency-{}".format(count), package = package, host = host, default = False)
