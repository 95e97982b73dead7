//! The arguments of `ld64.lld`.

use super::parsed::{Arguments, LinkerLine, Named, NamedInput, Position, not_understood};
use crate::code_options::parse_level;
use crate::consulted::Consulted;
use crate::declined::Staged;
use bstr::ByteSlice;
use hone_base::path;
use hone_cc::word_list::{is_one_of, starts_with_any};

/// These mean the same to the thin link and to the native link, by how many values each takes.
const SHARED: [&str; 5] = [
    "-execute -dylib -bundle -dynamic -demangle -Z -search_paths_first -search_dylibs_first -dead_strip \
     -dead_strip_dylibs -interposable -no_implicit_dylibs -no_deduplicate -mark_dead_strippable_dylib -pie -no_pie \
     -export_dynamic -no_exported_symbols -flat_namespace -twolevel_namespace -S -x -s -w -fatal_warnings \
     -adhoc_codesign -no_adhoc_codesign -reproducible -data_const -no_data_const -application_extension \
     -no_application_extension -no_uuid -headerpad_max_install_names -arch_errors_fatal -arch_multiple \
     -function_starts -no_function_starts -data_in_code_info -no_data_in_code_info -no_dtrace_dof \
     -objc_stubs_fast -objc_stubs_small -ignore_auto_link -force_load_swift_libs -encryptable -no_encryption \
     -fixup_chains -no_fixup_chains -objc_relative_method_lists -no_objc_relative_method_lists \
     -objc_category_merging -no_objc_category_merging -ignore_optimization_hints -init_offsets -bind_at_load \
     -no_warn_duplicate_libraries -no_compact_unwind -single_module -O0 -O1 -O2 -O3 --color-diagnostics \
     --no-color-diagnostics --deduplicate-strings --no-deduplicate-strings --keep-icf-stabs --strict-auto-link \
     --warn-duplicate-rpath --no-warn-duplicate-rpath --warn-dylib-install-name --no-warn-dylib-install-name \
     --call-graph-profile-sort --no-call-graph-profile-sort --check-category-conflicts",
    "-arch -syslibroot -L -F -O -e -u -U -undefined -rpath -install_name -dylib_install_name -final_output \
     -compatibility_version -dylib_compatibility_version -current_version -dylib_current_version -pagezero_size \
     -headerpad -exported_symbol -unexported_symbol -oso_prefix -add_ast_path -sub_library -sub_umbrella -umbrella \
     -allowable_client -client_name -dyld_env -lto_library -macos_version_min -macosx_version_min \
     -ios_version_min -sdk_version -objc_abi_version -multiply_defined -stack_size --ignore-auto-link-option",
    "-rename_segment -add_empty_section",
    "-platform_version -sectalign -segprot -sectcreate -segcreate",
    "-rename_section",
];

/// Options for both links whose value is a file that the linker reads.
const READ_FILES: &str = "-exported_symbols_list -unexported_symbols_list -order_file -bundle_loader \
    -non_global_symbols_strip_list -non_global_symbols_no_strip_list";

/// Options for both links whose value follows `=`.
const JOINED: &str =
    "--icf --threads --error-limit --color-diagnostics --ignore-auto-link-option --slop_scale";

const LIBRARY_FILES: &str =
    "-force_load -load_hidden -weak_library -needed_library -reexport_library -upward_library";
const FRAMEWORKS: &str = "-framework -weak_framework -needed_framework -reexport_framework";
const LIBRARY_PREFIXES: [&str; 5] = ["-weak-l", "-needed-l", "-reexport-l", "-hidden-l", "-l"];

/// These say how lld's own backends are run and cached.
const SUPERSEDED: &str = "-cache_path_lto -prune_interval_lto -prune_after_lto \
    -max_relative_cache_size_lto --thinlto-cache-policy --thinlto-jobs";

/// Any other option with one value.
const VALUED: &str = "-o -map -why_live -dependency_info -object_path_lto -mllvm -mcpu -filelist";

pub fn parse(line: &mut LinkerLine, arguments: Arguments, consulted: &Consulted) -> Staged<()> {
    let mut rest = &arguments[..];
    let mut loads_all = false;
    while let Some(first) = rest.first() {
        let has_one = [READ_FILES, LIBRARY_FILES, FRAMEWORKS, SUPERSEDED, VALUED];
        let count = match SHARED.iter().position(|names| is_one_of(first, names)) {
            Some(count) => count,
            None => has_one.iter().any(|names| is_one_of(first, names)).into(),
        };
        let Some(words) = rest.split_off(..=count) else { return not_understood(first) };
        match &first[..] {
            b"-all_load" | b"-noall_load" => loads_all = first == b"-all_load",
            b"--start-lib" | b"--end-lib" => line.last_position.lazy = first == b"--start-lib",
            b"-filelist" => {
                let file = path::from_bytes(&words[1]);
                let list = consulted.map(file)?;
                let names = list.lines().map(<[u8]>::trim_ascii);
                for name in names.filter(|name| !name.is_empty() && !name.starts_with(b"#")) {
                    input(line, &[name.to_vec()]);
                }
                line.read_files.push(file.to_owned());
            }
            _ if is_one_of(first, SHARED[count]) || is_one_of(first, READ_FILES) => {
                shared(line, words)
            }
            _ if input(line, words) => {}
            _ => other(line, words)?,
        }
    }
    if loads_all {
        line.lto_options.push(b"-all_load".to_vec());
        for NamedInput { position, .. } in &mut line.inputs {
            (position.whole_archive, position.lazy) = (true, false);
        }
    }
    line.is_position_independent = true;
    Ok(())
}

fn shared(line: &mut LinkerLine, words: &[Vec<u8>]) {
    let value = words[words.len() - 1].clone();
    match &words[0][..] {
        b"-arch" => line.apple.architecture = value.to_str_lossy().into_owned(),
        b"-syslibroot" => line.sysroots.push(value),
        b"-L" => line.search_path.push(value),
        b"-F" => line.apple.framework_path.push(value),
        b"-Z" => line.apple.skips_system_paths = true,
        b"-search_paths_first" => line.apple.prefers_any_dylib = false,
        b"-search_dylibs_first" => line.apple.prefers_any_dylib = true,
        b"-fatal_warnings" => line.code.warnings_are_errors = true,
        b"-w" => line.code.flags.push("-w".into()),
        name if is_one_of(name, READ_FILES) || is_one_of(name, "-sectcreate -segcreate") => {
            line.read_files.push(path::from_bytes(&value).to_owned())
        }
        _ => {}
    }
    line.options.extend_from_slice(words);
}

/// Records the words if they name an input, and returns whether they do.
fn input(line: &mut LinkerLine, words: &[Vec<u8>]) -> bool {
    let (first, value) = (&words[0][..], words[words.len() - 1].clone());
    let is_other_option = starts_with_any(first, "-lazy -load_ -lto_");
    let library = LIBRARY_PREFIXES.iter().find_map(|start| first.strip_prefix(start.as_bytes()));
    let named = match library {
        _ if !first.starts_with(b"-") || is_one_of(first, LIBRARY_FILES) => Named::File(value),
        _ if is_one_of(first, FRAMEWORKS) => Named::Framework(value),
        Some(name) if !is_other_option => Named::Library(name.to_vec()),
        _ => return false,
    };
    let position = Position {
        lazy: line.last_position.lazy && !first.starts_with(b"-"),
        whole_archive: first == b"-force_load",
        hidden: first == b"-load_hidden" || first.starts_with(b"-hidden-l"),
        ..Position::default()
    };
    line.inputs.push(NamedInput { named, position, arguments: words.to_vec() });
    true
}

fn other(line: &mut LinkerLine, words: &[Vec<u8>]) -> Staged<()> {
    let (name, value) = match words {
        [name, value] => (&name[..], &value[..]),
        _ => words[0].split_once_str("=").unwrap_or((&words[0], b"")),
    };
    let (code, file) = (&mut line.code, path::from_bytes(value).to_owned());
    let text = |value: &[u8]| value.to_str().map(str::to_owned).or_else(|_| not_understood(value));
    let mut list = Some(&mut line.lto_options);
    match name {
        b"-o" => (line.output, list) = (value.to_vec(), None),
        b"-dependency_info" => (line.dependency_file, list) = (Some(file), None),
        b"-object_path_lto" => (line.apple.object_directory, list) = (Some(file), None),
        b"-map" | b"-why_live" | b"--print-symbol-order" => list = Some(&mut line.reports),
        // Only the thin link needs these: the native link is given all that they loaded.
        b"-ObjC" | b"-disable_verify" => {}
        b"-mllvm" => code.llvm_option(&text(value)?)?,
        b"-mcpu" => code.llvm_option(&format!("-mcpu={}", text(value)?))?,
        b"--cs-profile-generate" => code.instruments = true,
        b"--cs-profile-path" => code.context_profile = Some(file),
        _ if let Some(level) = name.strip_prefix(b"--lto-O") => {
            code.level = parse_level(&text(level)?)?
        }
        _ if let Some(level) = name.strip_prefix(b"--lto-CGO") => {
            code.code_level = Some(parse_level(&text(level)?)?)
        }
        _ if is_one_of(name, SUPERSEDED) => list = None,
        _ if is_one_of(name, JOINED) => {
            if name == b"--icf" {
                code.has_address_significance = value == b"safe";
            }
            list = Some(&mut line.options);
        }
        [b'-', b'L' | b'F', ..] => {
            let (letter, directory) = words[0].split_at(2);
            shared(line, &[letter.to_vec(), directory.to_vec()]);
            return Ok(());
        }
        _ => return not_understood(&words[0]),
    }
    list.into_iter().for_each(|list| list.extend_from_slice(words));
    Ok(())
}
