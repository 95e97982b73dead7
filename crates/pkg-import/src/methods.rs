//! Which of a class's members Spack would use: those that hone has too are rewritten, and the others marked.

mod leftovers;
mod steps;

use crate::directives::Declared;
use crate::python::{Class, Interpreter, Outcome, Value};
use crate::sources::{Fault, Place};
use crate::translation::{Case, Method, Purpose, Translator, cases, refusal, satisfies, suite};
use hone_pkg::Affects;
use std::collections::BTreeSet;
use std::rc::Rc;

/// Each build system that hone has, Spack's class for its builder, and the members that only it uses.
const SYSTEMS: [(&str, &str, &[&str]); 6] = [
    ("cmake", "CMakeBuilder", &["cmake_args", "root_cmakelists_dir", "disable_cmake_hints_from"]),
    ("meson", "MesonBuilder", &["meson_args", "root_mesonlists_dir"]),
    (
        "autotools",
        "AutotoolsBuilder",
        &["configure_args", "configure_directory", "build_directory", "force_autoreconf"],
    ),
    ("makefile", "MakefileBuilder", &["build_directory"]),
    ("generic", "GenericBuilder", &[]),
    ("bundle", "BundleBuilder", &[]),
];

/// Each method that hone calls, its parameters, and what is affected if it is not converted.
const HOOKS: [(&str, &str, Affects); 22] = [
    ("url_for_version", "self, version", Affects::Build),
    ("root_cmakelists_dir", "self", Affects::Build),
    ("root_mesonlists_dir", "self", Affects::Build),
    ("configure_directory", "self", Affects::Build),
    ("build_directory", "self", Affects::Build),
    ("cmake_args", "self", Affects::Build),
    ("meson_args", "self", Affects::Build),
    ("configure_args", "self", Affects::Build),
    ("disable_cmake_hints_from", "self", Affects::Build),
    ("build_targets", "self", Affects::Build),
    ("install_targets", "self", Affects::Build),
    ("parallel", "self", Affects::Build),
    ("force_autoreconf", "self", Affects::Build),
    ("setup_build_environment", "self, env", Affects::Build),
    ("setup_dependent_build_environment", "self, env, dependent_spec", Affects::Dependents),
    ("setup_run_environment", "self, env", Affects::Dependents),
    ("setup_dependent_run_environment", "self, env, dependent_spec", Affects::Dependents),
    ("dependent_cmake_args", "self, dependent_spec", Affects::Dependents),
    ("cmake_prefix_paths", "self", Affects::Dependents),
    ("flag_handler", "self, name, flags", Affects::Build),
    ("determine_version", "self, path", Affects::Nothing),
    ("determine_variants", "self, paths, version", Affects::Nothing),
];

/// A function or a value, in Starlark.
pub struct Definition {
    pub text: String,
    pub place: Place,
    pub affects: Affects,
    /// The conditions under which the definition is used.
    pub when: Vec<String>,
}

/// The class that Spack builds with, under a condition.
struct Builder<'a> {
    system: &'static str,
    when: Vec<String>,
    class: Rc<Class<'a>>,
    members: &'static [&'static str],
}

pub fn convert<'a>(
    interpreter: &mut Interpreter<'a>,
    package: &Rc<Class<'a>>,
    systems: &[String],
    declared: &mut Declared,
) -> Vec<Definition> {
    let builders = builders(package, systems);
    let (helpers, gaps, purpose) = (Vec::new(), Vec::new(), Purpose::Answering);
    let mut translator =
        Translator { interpreter, package: package.clone(), helpers, purpose, gaps };
    let mut definitions = Vec::new();
    for hook in HOOKS {
        definitions.extend(translator.hook(hook, &builders, declared));
        for fault in translator.gaps.drain(..) {
            declared.mark(fault.within(hook.0), Affects::Branch, Vec::new());
        }
    }
    let (steps, mut used) = steps::convert(&mut translator, &builders, declared);
    definitions.extend(steps);
    for name in ["libs", "headers"] {
        definitions.extend(translator.files(name, declared));
    }
    translator.gaps.drain(..).for_each(|fault| declared.mark(fault, Affects::Branch, Vec::new()));

    used.extend(translator.helpers.iter().map(|it| it.function.clone()));
    leftovers::mark(package, &[], &used, builders.is_empty(), declared);
    for builder in builders.iter().filter(|it| !Rc::ptr_eq(&it.class, package)) {
        leftovers::mark(&builder.class, &builder.when, &used, false, declared);
    }
    let helpers = translator.helpers.into_iter();
    definitions
        .extend(helpers.map(|it| Definition::new(it.text, it.function.place(), Affects::Build)));
    definitions
}

impl Definition {
    fn new(text: String, place: Place, affects: Affects) -> Self {
        Self { text, place, affects, when: Vec::new() }
    }
}

/// The last line of a hook, for when none of its conditional cases applies.
fn fallback(name: &str) -> &'static str {
    match name {
        "install_targets" => "    return [\"install\"]\n",
        "parallel" => "    return True\n",
        "flag_handler" => "    return (flags, None, None)\n",
        "build_directory" => "    return None\n",
        _ if ["_args", "_targets", "_paths", "_from"].iter().any(|it| name.ends_with(it)) => {
            "    return []\n"
        }
        _ if name.contains("_dir") => "    return \".\"\n",
        _ => "",
    }
}

/// The condition under which a package is built with `system`. It needs none if there is no choice.
pub fn condition_for(system: &str, systems: &[String]) -> Vec<String> {
    Vec::from_iter((systems.len() > 1).then(|| format!("build_system={system}")))
}

pub fn is_supported(system: &str) -> bool {
    SYSTEMS.iter().any(|it| it.0 == system)
}

fn builders<'a>(package: &Rc<Class<'a>>, systems: &[String]) -> Vec<Builder<'a>> {
    let builder = |&(system, name, members): &(&'static str, &str, &'static [&'static str])| {
        let mut modules = package.lineage().into_iter().map(|it| it.scope.module());
        let own_class = |value| match value {
            Value::Class(class) if !class.scope.file.is_own() => Some(class),
            _ => None,
        };
        let own = modules.find_map(|module| own_class(module.own(name)?));
        let own = own.or_else(|| own_class(package.member(name)?.1));
        let when = condition_for(system, systems);
        Builder { system, when, class: own.unwrap_or(package.clone()), members }
    };
    SYSTEMS.iter().filter(|it| systems.iter().any(|system| system == it.0)).map(builder).collect()
}

/// For each builder that defines the hook, the builder's condition and the hook's cases.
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
    let is_of_package = ["url_for_version", "dependent_cmake_args", "cmake_prefix_paths"]
        .contains(&name)
        || name.ends_with("_run_environment")
        || name.starts_with("determine_");
    if name == "flag_handler" {
        let users = builders.iter().filter(|it| it.system != "bundle");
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
    fn hook(
        &mut self,
        (name, parameters, affects): (&str, &str, Affects),
        builders: &[Builder<'a>],
        declared: &mut Declared,
    ) -> Option<Definition> {
        self.purpose = match affects {
            Affects::Build if name.ends_with("_args") => {
                Purpose::Building { has_make: name == "configure_args", is_phase: false }
            }
            Affects::Build => Purpose::Planning,
            Affects::Nothing => Purpose::Detecting,
            _ => Purpose::Answering,
        };
        let (mut body, mut first, mut is_complete) = (String::new(), None, true);
        for (when, cases) in meanings(&self.package, builders, name) {
            let whole = match &cases[..] {
                [only] if when.is_empty() && only.when.is_empty() => {
                    self.attempt(|it| it.whole(name, only)).transpose()
                }
                _ => None,
            };
            let text = match whole {
                Some(Ok(text)) => return Some(Definition::new(text, cases[0].place(), affects)),
                Some(failed) => failed,
                None => self.attempt(|this| {
                    cases.iter().map(|it| this.branch(parameters, &when, it)).collect()
                }),
            };
            match text {
                Ok(text) => (body, first) = (body + &text, first.or(Some(cases[0].place()))),
                Err(fault) => {
                    declared.mark(fault.within(name), affects, when);
                    is_complete = false;
                }
            }
        }
        let place = first.filter(|_| is_complete || affects != Affects::Nothing)?;
        if !body.lines().last()?.starts_with("    return") {
            body += fallback(name);
        }
        Some(Definition::new(format!("def {name}({parameters}):\n{body}"), place, affects))
    }

    /// `libs` or `headers`. One that is not converted refuses only the builds that ask for it.
    fn files(&mut self, name: &str, declared: &mut Declared) -> Option<Definition> {
        let package = self.package.clone();
        self.purpose = Purpose::FindingFiles;
        // Spack asks for `blas_libs` where the package stands for `blas`.
        let provided = package.directives().into_iter().filter(|it| it.name == "provides");
        let provided = provided
            .flat_map(|it| it.arguments)
            .filter_map(|it| Some(it.trim_matches('"').split('@').next()?.trim().to_owned()));
        let mut all = Vec::new();
        for query in BTreeSet::from_iter(provided) {
            let special = cases(&package, &package.lineage(), &format!("{query}_{name}"));
            all.extend(special.into_iter().map(|it| (Some(query.clone()), it)));
        }
        all.extend(cases(&package, &package.lineage(), name).into_iter().map(|it| (None, it)));
        let place = all.first()?.1.place();
        let mut body = String::new();
        for (query, case) in &all {
            let lines = self.attempt(|it| it.branch("self", &[], case)).unwrap_or_else(|fault| {
                let fault = fault.within(name);
                declared.mark(fault.clone(), Affects::Nothing, Vec::new());
                suite(&refusal(&fault))
            });
            body += &match query {
                Some(it) => {
                    format!("    if self.spec.last_query.name == {it:?}:\n{}", suite(&lines))
                }
                None => lines,
            };
        }
        Some(Definition::new(format!("def {name}(self):\n{body}"), place, Affects::Dependents))
    }

    fn value(&mut self, case: &Case<'a>) -> Outcome<String> {
        case.member.literal().map_err(|reason| Fault { place: case.place(), reason })
    }

    /// Translates a hook that has one unconditional definition. `None` for a static method, which needs
    /// a wrapper.
    fn whole(&mut self, name: &str, case: &Case<'a>) -> Outcome<Option<String>> {
        match &case.member {
            Value::Function(function) if function.decoration.is_static => Ok(None),
            Value::Function(function) => {
                let method = Method { function: function.clone(), class: Some(case.class.clone()) };
                self.function(name, method).map(Some)
            }
            _ => Ok(Some(format!("{name} = {}\n", self.value(case)?))),
        }
    }

    fn branch(&mut self, parameters: &str, when: &[String], case: &Case<'a>) -> Outcome<String> {
        let result = match &case.member {
            Value::Function(function) => {
                let class = Some(case.class.clone()).filter(|_| !function.decoration.is_static);
                let arguments = match class {
                    Some(_) => parameters,
                    None => parameters.trim_start_matches("self").trim_start_matches(", "),
                };
                let helper = self.helper(Method { function: function.clone(), class })?;
                format!("{helper}({arguments})")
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
