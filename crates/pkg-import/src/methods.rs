//! Which of a class's members Spack would use: those that hone has too are rewritten, and the others marked.

use crate::directives::Declared;
use crate::guards;
use crate::python::{Body, Class, Function, Interpreter, Outcome, Value};
use crate::sources::{Fault, Place};
use crate::translation::{Case, Method, Translator, cases, satisfies};
use hone_pkg::Affects;
use std::collections::BTreeSet;
use std::rc::Rc;

/// Each build system that hone has, Spack's class for its builder, and the members that only it uses.
const SYSTEMS: [(&str, &str, &[&str]); 5] = [
    ("cmake", "CMakeBuilder", &["cmake_args", "root_cmakelists_dir"]),
    ("meson", "MesonBuilder", &["meson_args", "root_mesonlists_dir"]),
    ("autotools", "AutotoolsBuilder", &["configure_args", "configure_directory"]),
    ("makefile", "MakefileBuilder", &["build_directory"]),
    ("bundle", "BundleBuilder", &[]),
];

/// Each with its parameters, and what is lost with it.
const HOOKS: [(&str, &str, Affects); 17] = [
    ("url_for_version", "self, version", Affects::Build),
    ("root_cmakelists_dir", "self", Affects::Build),
    ("root_mesonlists_dir", "self", Affects::Build),
    ("configure_directory", "self", Affects::Build),
    ("build_directory", "self", Affects::Build),
    ("cmake_args", "self", Affects::Build),
    ("meson_args", "self", Affects::Build),
    ("configure_args", "self", Affects::Build),
    ("build_targets", "self", Affects::Build),
    ("install_targets", "self", Affects::Build),
    ("parallel", "self", Affects::Build),
    ("setup_build_environment", "self, env", Affects::Build),
    ("setup_dependent_build_environment", "self, env, dependent_spec", Affects::Dependents),
    ("setup_run_environment", "self, env", Affects::Dependents),
    ("flag_handler", "self, name, flags", Affects::Build),
    ("determine_version", "self, path", Affects::Nothing),
    ("determine_variants", "self, paths, version", Affects::Nothing),
];

/// The other members through which Spack lets a recipe change its build.
const OVERRIDES: &str = "__init__ autoreconf autoreconf_extra_args autoreconf_search_path_args build cmake configure \
    configure_abs_path do_fetch do_patch do_stage edit fetcher flags_to_build_system_args \
    force_autoreconf generator install install_libtool_archives meson patch phases prefix stage std_cmake_args std_meson_args";

const NO_FLAGS: &str = "    return (flags, None, None)\n";

/// A function or a value, in Starlark.
pub struct Definition {
    pub text: String,
    pub place: Place,
    pub affects: Affects,
}

/// The class that Spack builds with, under a condition.
struct Builder<'a> {
    system: &'static str,
    when: Vec<String>,
    class: Rc<Class<'a>>,
    members: &'static [&'static str],
}

/// The functions that were rewritten, besides the hooks.
struct Used<'a> {
    helpers: Vec<Rc<Function<'a>>>,
    /// Each is a `build` or an `install` that became a list of targets.
    phases: Vec<Rc<Function<'a>>>,
}

pub fn convert<'a>(
    interpreter: &mut Interpreter<'a>,
    package: &Rc<Class<'a>>,
    systems: &[String],
    declared: &mut Declared,
) -> Vec<Definition> {
    let builders = builders(package, systems);
    let mut translator = Translator { interpreter, package: package.clone(), helpers: Vec::new() };
    let (mut definitions, mut phases) = (Vec::new(), Vec::new());
    for (name, parameters, affects) in HOOKS {
        let (mut groups, mut is_complete) = (Vec::new(), true);
        let mut meanings = meanings(package, &builders, name);
        for builder in &builders {
            let Some((phase, text)) = translator.targets(name, builder, &builders) else {
                continue;
            };
            meanings.retain(|it| it.0 != builder.when);
            groups.push((text, phase.place()));
            phases.push(phase);
        }
        for (when, cases) in meanings {
            let (known, place) = (translator.helpers.len(), cases[0].place());
            let is_only = when.is_empty() && cases.len() == 1 && groups.is_empty();
            let text = match is_only {
                true => translator.whole(name, &cases[0]),
                false => cases.iter().map(|it| translator.branch(parameters, &when, it)).collect(),
            };
            match text {
                Ok(text) if is_only => definitions.push(Definition { text, place, affects }),
                Ok(text) => groups.push((text, place)),
                Err(fault) => {
                    translator.helpers.truncate(known);
                    declared.mark(
                        Fault { reason: format!("in `{name}`, {}", fault.reason), ..fault },
                        affects,
                        when,
                    );
                    is_complete = false;
                }
            }
        }
        if let Some((_, place)) =
            groups.first().filter(|_| is_complete || affects != Affects::Nothing)
        {
            let mut body: String = groups.iter().map(|it| &*it.0).collect();
            body += match name {
                _ if body.lines().last().is_some_and(|it| it.starts_with("    return")) => "",
                "install_targets" => "    return [\"install\"]\n",
                "parallel" => "    return True\n",
                "flag_handler" => NO_FLAGS,
                _ if name.ends_with("_args") || name.ends_with("_targets") => "    return []\n",
                _ if name.contains("_dir") => "    return \".\"\n",
                _ => "",
            };
            definitions.push(Definition {
                text: format!("def {name}({parameters}):\n{body}"),
                place: place.clone(),
                affects,
            });
        }
    }
    let used: Vec<_> = translator.helpers.iter().map(|it| it.function.clone()).collect();
    let used = Used { helpers: used, phases };
    mark_others(package, &[], &used, builders.is_empty(), declared);
    let flags = cases(package, &package.lineage(), "flag_handler");
    let is_own =
        |it: &&Case<'a>| !matches!(&it.member, Value::Function(it) if it.scope.file.is_own());
    if let Some(case) = flags.iter().find(is_own)
        && let Some(builder) = builders.iter().find(|it| it.system == "makefile")
    {
        let reason = "hone cannot pass the flags of `flag_handler` to a Makefile".into();
        declared.mark(Fault { place: case.place(), reason }, Affects::Build, builder.when.clone());
    }
    for builder in builders.iter().filter(|it| !Rc::ptr_eq(&it.class, package)) {
        mark_others(&builder.class, &builder.when, &used, false, declared);
    }
    let helpers = translator.helpers.into_iter();
    definitions.extend(helpers.map(|it| Definition {
        place: it.function.place(),
        text: it.text,
        affects: Affects::Build,
    }));
    definitions
}

pub fn is_supported(system: &str) -> bool {
    SYSTEMS.iter().any(|it| it.0 == system)
}

fn builders<'a>(package: &Rc<Class<'a>>, systems: &[String]) -> Vec<Builder<'a>> {
    let builder = |&(system, name, members): &(&'static str, &str, &'static [&'static str])| {
        let mut modules = package.lineage().into_iter().map(|it| it.scope.module());
        let own = modules.find_map(|module| match module.own(name)? {
            Value::Class(class) if !class.scope.file.is_own() => Some(class),
            _ => None,
        });
        let when = Vec::from_iter((systems.len() > 1).then(|| format!("build_system={system}")));
        Builder { system, when, class: own.unwrap_or(package.clone()), members }
    };
    SYSTEMS.iter().filter(|it| systems.iter().any(|system| system == it.0)).map(builder).collect()
}

/// What a hook means with each builder that has a meaning of its own for it.
fn meanings<'a>(
    package: &Rc<Class<'a>>,
    builders: &[Builder<'a>],
    name: &str,
) -> Vec<(Vec<String>, Vec<Case<'a>>)> {
    let own = |class: &Rc<Class<'a>>| {
        let mut cases = cases(class, &class.lineage(), name);
        cases.retain(|it| !it.owner.scope.file.is_own());
        Some(cases).filter(|it| !it.is_empty())
    };
    let is_special = SYSTEMS.iter().any(|it| it.2.contains(&name));
    let is_of_package = matches!(name, "url_for_version" | "setup_run_environment")
        || name.starts_with("determine_");
    if name == "flag_handler" {
        let users = builders.iter().filter(|it| !matches!(it.system, "makefile" | "bundle"));
        return users.filter_map(|it| Some((it.when.clone(), own(package)?))).collect();
    }
    if is_of_package || (!is_special && builders.iter().all(|it| Rc::ptr_eq(&it.class, package))) {
        let matters = is_of_package || name.starts_with("setup_") || !builders.is_empty();
        return Vec::from_iter(own(package).filter(|_| matters).map(|it| (Vec::new(), it)));
    }
    let users = builders.iter().filter(|it| !is_special || it.members.contains(&name));
    users
        .filter_map(|it| Some((it.when.clone(), own(&it.class).or_else(|| own(package))?)))
        .collect()
}

impl<'a> Translator<'_, 'a> {
    /// A `build` or an `install` that ends in its only `make(…)`, and the lines of the hook that give its targets.
    fn targets(
        &mut self,
        hook: &str,
        builder: &Builder<'a>,
        all: &[Builder<'a>],
    ) -> Option<(Rc<Function<'a>>, String)> {
        let (name, class) = (hook.strip_suffix("_targets")?, &builder.class);
        let is_shared = all.iter().filter(|it| Rc::ptr_eq(&it.class, class)).count() > 1;
        // Spack's own phases change to these directories, and a recipe's do not.
        let moves = |name| {
            [class, &self.package]
                .iter()
                .any(|class| class.member(name).is_some_and(|it| !it.0.scope.file.is_own()))
        };
        if !matches!(builder.system, "autotools" | "makefile")
            || is_shared
            || moves("build_directory")
            || moves("configure_directory")
        {
            return None;
        }
        let [Case { when, member: Value::Function(function), .. }] =
            &cases(class, &class.lineage(), name)[..]
        else {
            return None;
        };
        let arguments = match function.parameters?.len() {
            _ if !when.is_empty() || function.decoration.is_step => return None,
            3 => "self, self.spec, self.prefix",
            4 => "self, self, self.spec, self.prefix",
            _ => return None,
        };
        let known = self.helpers.len();
        let Some(helper) =
            self.ending_in_make(Method { function: function.clone(), class: Some(class.clone()) })
        else {
            self.helpers.truncate(known);
            return None;
        };
        Some((function.clone(), returning(&builder.when, &format!("{helper}({arguments})"))))
    }

    fn value(&mut self, case: &Case<'a>) -> Outcome<String> {
        case.member.literal().map_err(|reason| Fault { place: case.place(), reason })
    }

    /// For a hook with one meaning.
    fn whole(&mut self, name: &str, case: &Case<'a>) -> Outcome<String> {
        match &case.member {
            Value::Function(function) if case.when.is_empty() && !function.decoration.is_static => {
                self.function(
                    name,
                    Method { function: function.clone(), class: Some(case.class.clone()) },
                )
            }
            Value::Function(_) => {
                let parameters = HOOKS.iter().find(|it| it.0 == name).map_or("self", |it| it.1);
                let fallback = match name {
                    _ if case.when.is_empty() => "",
                    "flag_handler" => NO_FLAGS,
                    _ if name.ends_with("_args") => "    return []\n",
                    _ => "    return None\n",
                };
                Ok(format!(
                    "def {name}({parameters}):\n{}{fallback}",
                    self.branch(parameters, &[], case)?
                ))
            }
            _ => Ok(format!("{name} = {}\n", self.value(case)?)),
        }
    }

    fn branch(&mut self, parameters: &str, when: &[String], case: &Case<'a>) -> Outcome<String> {
        let result = match &case.member {
            Value::Function(function) => {
                let class = Some(case.class.clone()).filter(|_| !function.decoration.is_static);
                let arguments = if class.is_some() {
                    parameters
                } else {
                    parameters.trim_start_matches("self").trim_start_matches(", ")
                };
                format!(
                    "{}({arguments})",
                    self.helper(Method { function: function.clone(), class })?
                )
            }
            _ => self.value(case)?,
        };
        Ok(returning(&[when, &case.when].concat(), &result))
    }
}

fn returning(when: &[String], result: &str) -> String {
    match when {
        [] => format!("    return {result}\n"),
        _ => format!("    if {}:\n        return {result}\n", satisfies("self", when)),
    }
}

/// With `is_foreign`, the package is marked for its build system already.
fn mark_others<'a>(
    class: &Rc<Class<'a>>,
    when: &[String],
    used: &Used<'a>,
    is_foreign: bool,
    declared: &mut Declared,
) {
    let mut seen = BTreeSet::new();
    for owner in class
        .lineage()
        .iter()
        .filter(|it| it.scope.file.is_package() || !(is_foreign || it.scope.file.is_own()))
    {
        for (name, member) in owner.scope.names.borrow().iter() {
            let is_hook = HOOKS.iter().any(|it| it.0 == name);
            let changes_build = OVERRIDES.split_whitespace().any(|it| it == name)
                || ["with_or_without_", "enable_or_disable_"].iter().any(|it| name.starts_with(it));
            let is_hidden = !seen.insert(name.clone());
            let Value::Function(last) = member else {
                if changes_build
                    && !is_hidden
                    && member.is_true() != Ok(false)
                    && !matches!(&**name, "patch" | "build" | "prefix" | "cmake" | "stage")
                {
                    let place = Case {
                        when: Vec::new(),
                        member: member.clone(),
                        class: class.clone(),
                        owner: owner.clone(),
                    }
                    .place();
                    declared.mark(
                        Fault { place, reason: format!("hone has nothing for `{name}`") },
                        Affects::Build,
                        when.to_vec(),
                    );
                }
                continue;
            };
            for function in last.with_earlier() {
                let decoration = &function.decoration;
                let affects = match &**name {
                    _ if used.phases.iter().any(|it| Rc::ptr_eq(it, &function)) => continue,
                    _ if decoration.is_for_tests || only_keeps_tests(&function) => Affects::Nothing,
                    _ if decoration.is_step
                        || changes_build
                        || (decoration.unknown.is_some() && !is_hook) =>
                    {
                        Affects::Build
                    }
                    "dependent_cmake_args"
                    | "cmake_prefix_paths"
                    | "setup_dependent_run_environment" => Affects::Dependents,
                    _ if is_hook
                        || is_hidden
                        || name.starts_with('_')
                        || !owner.scope.file.is_package() =>
                    {
                        continue;
                    }
                    "url" | "urls" | "git" | "homepage" | "executables" | "libraries" => continue,
                    _ if used.helpers.iter().any(|it| Rc::ptr_eq(it, &function)) => continue,
                    _ => Affects::Nothing,
                };
                let reason = match decoration.is_step {
                    true => format!("hone does not run the extra step `{name}`"),
                    false => format!("hone does not call `{name}`"),
                };
                let fault = Fault { place: function.place(), reason };
                // Doing nothing is right for these, whereas any other replaces something.
                let only_adds = decoration.is_step
                    || matches!(&**name, "patch" | "edit" | "setup_dependent_run_environment");
                let guards =
                    guards::of(&function).filter(|_| only_adds && affects != Affects::Nothing);
                match guards {
                    Some(guards) => guards.into_iter().for_each(|guard| {
                        declared.mark(
                            fault.clone(),
                            affects,
                            [when, &decoration.when, &[guard]].concat(),
                        )
                    }),
                    None => declared.mark(fault, affects, [when, &decoration.when].concat()),
                }
            }
        }
    }
}

/// A step that only copies the sources of Spack's own tests.
fn only_keeps_tests(function: &Function<'_>) -> bool {
    let Body::Statements(definition) = function.body else { return false };
    let statements = definition
        .body
        .iter()
        .filter(|it| !it.as_expr_stmt().is_some_and(|it| it.value.is_string_literal_expr()));
    let texts: Vec<_> = statements.map(|it| function.scope.file.text(it)).collect();
    function.decoration.is_step
        && matches!(texts[..], [only] if only.starts_with("cache_extra_test_sources("))
}
