"""The names that every build file has, besides those that are written in Rust."""

load("@hone/bindings.star", "rust_bindings", "zig_bindings")
load("@hone/build_info.star", "build_info")
load("@hone/cc.star", "cc_binary", "cc_library", "cc_test")
load("@hone/checks.star", "command_output", "compiles", "has_flag", "has_function", "has_header", "size_of")
load("@hone/generate.star", "configure_file", "genrule", "write_file")
load("@hone/install.star", "install")
load("@hone/pkg_config.star", "PkgConfigInfo", "pkg_config")
load("@hone/prebuilt.star", "prebuilt_library", "system_library")
load("@hone/project.star", "project", "project_flags")
load("@hone/protobuf.star", "protobuf_library", "protobuf_sources")
load("@hone/providers.star", "CcInfo", "InstallInfo", "cc_info")
load("@hone/steps.star", "step", "test")
