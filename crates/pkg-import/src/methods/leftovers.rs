//! Marking the members of a class that have not been rewritten.

use super::HOOKS;
use crate::directives::Declared;
use crate::python::{Class, Function, Value};
use hone_pkg::Affects;
use std::collections::BTreeSet;
use std::rc::Rc;

/// The other members through which Spack lets a recipe change its build.
const OVERRIDES: &str = "__init__ autoreconf autoreconf_extra_args autoreconf_search_path_args build cmake configure \
    configure_abs_path do_fetch do_patch do_stage edit fetcher flags_to_build_system_args \
    generator install install_libtool_archives meson patch prefix stage std_cmake_args std_meson_args";

/// Recipes also use these as variables, which Spack then passes over.
const ONLY_AS_METHODS: [&str; 5] = ["patch", "build", "prefix", "cmake", "stage"];
/// These members are converted, or marked, by other modules.
const READ_ELSEWHERE: [&str; 8] =
    ["url", "urls", "git", "homepage", "executables", "libraries", "libs", "headers"];

/// `used` are the functions that are converted or marked already. `is_foreign` means that the package
/// is already marked for an unsupported build system.
pub fn mark<'a>(
    class: &Rc<Class<'a>>,
    when: &[String],
    used: &[Rc<Function<'a>>],
    is_foreign: bool,
    declared: &mut Declared,
) {
    let (mut seen, mut owners) = (BTreeSet::new(), class.lineage());
    owners.retain(|it| it.scope.file.is_package() || !(is_foreign || it.scope.file.is_own()));
    for owner in owners {
        for (name, member) in owner.scope.names.borrow().iter() {
            let is_hook = HOOKS.iter().any(|it| it.0 == name) || READ_ELSEWHERE.contains(&&**name);
            let changes_build = OVERRIDES.split_whitespace().any(|it| it == name);
            let is_hidden = !seen.insert(name.clone());
            let Value::Function(last) = member else {
                if changes_build
                    && !is_hidden
                    && member.is_true() != Ok(false)
                    && !ONLY_AS_METHODS.contains(&&**name)
                {
                    let place = match member {
                        Value::Unknown(fault) => fault.place.clone(),
                        _ => owner.scope.file.place_at(owner.offset),
                    };
                    let reason = format!("hone has nothing for `{name}`");
                    declared.mark_at(&place, &reason, Affects::Build, when);
                }
                continue;
            };
            for function in last.with_earlier() {
                let (decoration, is_used) =
                    (&function.decoration, used.iter().any(|it| Rc::ptr_eq(it, &function)));
                let is_step = !decoration.phase_hooks.is_empty();
                let affects = match &**name {
                    _ if decoration.is_for_tests => Affects::Nothing,
                    _ if is_used && (is_step || super::steps::is_phase(name)) => continue,
                    _ if is_step
                        || (changes_build && !is_hidden)
                        || (decoration.unknown.is_some() && !is_hook) =>
                    {
                        Affects::Build
                    }
                    _ if is_hook
                        || is_used
                        || is_hidden
                        || name.starts_with('_')
                        || !owner.scope.file.is_package() =>
                    {
                        continue;
                    }
                    _ => Affects::Nothing,
                };
                let reason = match is_step {
                    true => format!("hone does not run the extra step `{name}`"),
                    false => format!("hone does not call `{name}`"),
                };
                let when = [when, &decoration.when].concat();
                declared.mark_at(&function.place(), &reason, affects, &when);
            }
        }
    }
}
