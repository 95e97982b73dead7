//! From Spack's `patch`, its phases and what runs around them, to the one method `steps`.

use super::{Builder, Definition};
use crate::directives::Declared;
use crate::python::{Class, Function, Value};
use crate::translation::{Case, Method, Purpose, Translator, cases, satisfies, suite};
use hone_pkg::Affects;
use std::rc::Rc;

/// By build system: Spack's name for each phase, and hone's, if it does anything by itself.
const PHASES: [(&str, &[(&str, &str)]); 5] = [
    ("cmake", &[("cmake", "configure"), ("build", "build"), ("install", "install")]),
    ("meson", &[("meson", "configure"), ("build", "build"), ("install", "install")]),
    (
        "autotools",
        &[
            ("autoreconf", "autoreconf"),
            ("configure", "configure"),
            ("build", "build"),
            ("install", "install"),
        ],
    ),
    ("makefile", &[("edit", ""), ("build", "build"), ("install", "install")]),
    ("generic", &[("install", "")]),
];

pub fn is_phase(name: &str) -> bool {
    name == "patch" || PHASES.iter().flat_map(|it| it.1).any(|it| it.0 == name)
}

struct Writer<'w, 'i, 'a> {
    translator: &'w mut Translator<'i, 'a>,
    declared: &'w mut Declared,
    /// The recipe's own functions that have been rewritten or marked.
    used: Vec<Rc<Function<'a>>>,
}

/// Returns `steps`, unless the recipe overrides no phase, and the functions that were handled.
pub(super) fn convert<'a>(
    translator: &mut Translator<'_, 'a>,
    builders: &[Builder<'a>],
    declared: &mut Declared,
) -> (Option<Definition>, Vec<Rc<Function<'a>>>) {
    let (package, mut body) = (translator.package.clone(), String::new());
    let mut writer = Writer { translator, declared, used: Vec::new() };
    for builder in builders {
        let Some((_, phases)) = PHASES.iter().find(|it| it.0 == builder.system) else { continue };
        let has_make = !matches!(builder.system, "cmake" | "meson");
        writer.translator.purpose = Purpose::Building { has_make, is_phase: true };
        let mut lines = writer.phase(&package, &builder.when, "patch", "");
        for name in &writer.phases(builder, phases) {
            let own = phases.iter().find(|it| it.0 == name).map_or("", |it| it.1);
            lines += &writer.around(builder, "run_before", name);
            lines += &writer.phase(&builder.class, &builder.when, name, own);
            lines += &writer.around(builder, "run_after", name);
            lines += if name == "build" { "phase(\"test\")\n" } else { "" };
        }
        let has_phases = builder.class.member("phases").is_some();
        if builder.system == "generic"
            && !has_phases
            && own_cases(&builder.class, "install").is_empty()
        {
            let reason = "it has no build system, and no `install`";
            let place = package.scope.file.place_at(package.offset);
            writer.declared.mark_at(&place, reason, Affects::Build, &builder.when);
        }
        body += &under("if", &builder.when, &lines);
    }
    let reordered = builders.iter().find_map(|it| it.class.member("phases"));
    let reordered = reordered.map(|it| it.0.scope.file.place_at(it.0.offset));
    let place = writer.used.first().map(|it| it.place()).or(reordered);
    let text = format!("def steps(self):\n{}", suite(&body));
    (place.map(|place| Definition::new(text, place, Affects::Build)), writer.used)
}

fn under(keyword: &str, when: &[String], lines: &str) -> String {
    match when {
        [] => lines.into(),
        _ => format!("{keyword} {}:\n{}", satisfies("self", when), suite(lines)),
    }
}

/// The recipe's own definitions of a phase, as Spack tries them.
fn own_cases<'a>(class: &Rc<Class<'a>>, name: &str) -> Vec<Rc<Function<'a>>> {
    let own = |case: Case<'a>| match case.member {
        Value::Function(it) if !it.scope.file.is_own() && it.decoration.phase_hooks.is_empty() => {
            Some(it)
        }
        _ => None,
    };
    cases(class, &class.lineage(), name).into_iter().filter_map(own).collect()
}

impl<'a> Writer<'_, '_, 'a> {
    /// The names of the builder's phases, which are the `usual` ones unless it has `phases`.
    fn phases(&mut self, builder: &Builder<'a>, usual: &[(&str, &str)]) -> Vec<String> {
        let Some((owner, given)) = builder.class.member("phases") else {
            return usual.iter().map(|it| it.0.into()).collect();
        };
        let names: Result<Vec<_>, _> =
            given.items().and_then(|it| it.iter().map(Value::show).collect());
        let is_defined = |name: &String| {
            usual.iter().any(|it| it.0 == name) || !own_cases(&builder.class, name).is_empty()
        };
        // Such a phase passes its results to CMake by arguments that hone does not ask for.
        let has_own_arguments = builder.class.member("std_cmake_args").is_some();
        names.ok().filter(|it| it.iter().all(is_defined) && !has_own_arguments).unwrap_or_else(
            || {
                let place = owner.scope.file.place_at(owner.offset);
                self.declared.mark_at(
                    &place,
                    "hone has nothing for these `phases`",
                    Affects::Build,
                    &builder.when,
                );
                Vec::new()
            },
        )
    }

    fn phase(&mut self, class: &Rc<Class<'a>>, when: &[String], name: &str, own: &str) -> String {
        let mut last = if own.is_empty() { String::new() } else { format!("phase({own:?})\n") };
        let mut lines = String::new();
        for function in own_cases(class, name) {
            let call = self.call(class, when, &function, name);
            match &function.decoration.when[..] {
                [] => last = call,
                only => lines += &under(if lines.is_empty() { "if" } else { "elif" }, only, &call),
            }
        }
        if lines.is_empty() || last.is_empty() {
            lines + &last
        } else {
            format!("{lines}else:\n{}", suite(&last))
        }
    }

    /// The calls of `@run_before` or `@run_after` methods. As in Spack, a class's own come in source
    /// order, before those of its bases.
    fn around(&mut self, builder: &Builder<'a>, side: &str, phase: &str) -> String {
        let mut lines = String::new();
        for owner in builder.class.lineage() {
            let mut steps = Vec::new();
            for (name, member) in owner.scope.names.borrow().iter() {
                let Value::Function(last) = member else { continue };
                steps.extend(last.with_earlier().into_iter().map(|it| (name.clone(), it)));
            }
            steps.retain(|(_, it)| {
                !it.decoration.is_for_tests
                    && it.decoration.phase_hooks.iter().any(|it| it.0 == side && it.1 == phase)
            });
            steps.sort_by_key(|it| it.1.place());
            for (name, step) in steps {
                let call = self.call(&builder.class, &builder.when, &step, &name);
                lines += &under("if", &step.decoration.when, &call);
            }
        }
        lines
    }

    /// The line that calls `function`. It is empty, and a mark is added, if translation fails.
    fn call(
        &mut self,
        class: &Rc<Class<'a>>,
        when: &[String],
        function: &Rc<Function<'a>>,
        name: &str,
    ) -> String {
        self.used.push(function.clone());
        let arguments = match function.parameters.map_or(0, |it| it.len()) {
            1 => "self",
            4 => "self, self, self.spec, self.prefix",
            _ => "self, self.spec, self.prefix",
        };
        let method = Method { function: function.clone(), class: Some(class.clone()) };
        match self.translator.attempt(|it| it.helper(method)) {
            Ok(helper) => format!("{helper}({arguments})\n"),
            Err(fault) => {
                let when = [when, &function.decoration.when].concat();
                self.declared.mark(fault.within(name), Affects::Build, when);
                String::new()
            }
        }
    }
}
