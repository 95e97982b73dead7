//! Rewrites Python's functions in Starlark. It takes only what it knows to mean the same there.

mod expressions;
mod formats;
mod members;
mod statements;
mod vocabulary;

use crate::python::{Body, Class, Function, Interpreter, Outcome, Scope, Value, quote};
use crate::sources::{Fault, Place};
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{self as ast, Expr, Stmt};
use std::collections::BTreeSet;
use std::rc::Rc;

pub struct Translator<'i, 'a> {
    pub interpreter: &'i mut Interpreter<'a>,
    pub package: Rc<Class<'a>>,
    /// The functions that the methods call.
    pub helpers: Vec<Helper<'a>>,
    pub purpose: Purpose,
    /// Each statement that has become an `unconverted` line in a branch of a method.
    pub gaps: Vec<Fault>,
}

/// What a method is for, which decides what it may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The method returns a value or changes the environment, for a package that is installed by then.
    Answering,
    /// The method does the same for the package's own build, which has no files yet.
    Planning,
    /// The method may also run build steps.
    Building {
        has_make: bool,
        /// It is a phase, and so can wait for what the steps before have made.
        is_phase: bool,
    },
    Detecting,
    FindingFiles,
}

impl Purpose {
    fn has_steps(self) -> bool {
        matches!(self, Self::Building { is_phase: true, .. })
    }

    fn plans_own_build(self) -> bool {
        matches!(self, Self::Planning | Self::Building { is_phase: false, .. })
    }
}

pub struct Helper<'a> {
    pub function: Rc<Function<'a>>,
    class: Option<Rc<Class<'a>>>,
    purpose: Purpose,
    name: String,
    pub text: String,
}

/// A function, and the class of its `self`, which may be below the one that defines it.
#[derive(Clone)]
pub struct Method<'a> {
    pub function: Rc<Function<'a>>,
    pub class: Option<Rc<Class<'a>>>,
}

/// The function that is being rewritten.
struct Frame<'a> {
    method: Method<'a>,
    scope: Rc<Scope<'a>>,
    /// The name of its `self` or `cls`.
    receiver: Option<&'a str>,
    locals: BTreeSet<String>,
    /// The locals that hold a prefix, any attribute of which is a path.
    prefixes: BTreeSet<String>,
    /// The locals that hold an open file.
    files: BTreeSet<String>,
    /// The current statement is conditional, so some calls never reach it.
    is_in_branch: bool,
}

/// One definition of a name in a class, and the conditions under which Spack chooses it.
pub struct Case<'a> {
    pub when: Vec<String>,
    pub member: Value<'a>,
    pub class: Rc<Class<'a>>,
    /// The class that has the definition.
    pub owner: Rc<Class<'a>>,
}

impl Case<'_> {
    pub fn place(&self) -> Place {
        match &self.member {
            Value::Function(function) => function.place(),
            Value::Unknown(fault) => fault.place.clone(),
            _ => self.owner.scope.file.place_at(self.owner.offset),
        }
    }
}

/// As Spack tries them: each `@when` in order, then the plain definition, or else the next class's.
pub fn cases<'a>(class: &Rc<Class<'a>>, lineage: &[Rc<Class<'a>>], name: &str) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for owner in lineage {
        let case = |when, member| Case { when, member, class: class.clone(), owner: owner.clone() };
        match owner.scope.own(name) {
            Some(Value::Function(last)) => {
                let (plain, guarded): (Vec<_>, _) =
                    last.with_earlier().into_iter().partition(|it| it.decoration.when.is_empty());
                let all = guarded.iter().chain(plain.last());
                cases.extend(
                    all.map(|it| case(it.decoration.when.clone(), Value::Function(it.clone()))),
                );
            }
            member => cases.extend(member.map(|it| case(Vec::new(), it))),
        }
        if cases.last().is_some_and(|it| it.when.is_empty()) {
            break;
        }
    }
    cases
}

pub fn satisfies(receiver: &str, when: &[String]) -> String {
    Vec::from_iter(when.iter().map(|it| format!("{receiver}.spec.satisfies({})", quote(it))))
        .join(" and ")
}

/// A call that refuses the build which reaches it.
pub fn refusal(fault: &Fault) -> String {
    format!("unconverted({}, {})\n", quote(&fault.place.to_string()), quote(&fault.reason))
}

fn assigned_names(statements: &[Stmt]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    any_over_body(statements, |it| {
        names.extend(it.as_name_expr().filter(|it| it.ctx.is_store()).map(|it| it.id.to_string()));
        false
    });
    names
}

/// The body of a block, which Starlark does not allow to be empty.
pub fn suite(statements: &str) -> String {
    indented(if statements.is_empty() { "pass" } else { statements })
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

impl<'a> Translator<'_, 'a> {
    /// Runs `work`, and discards the helpers and gaps that it added if it fails.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let (helpers, gaps) = (self.helpers.len(), self.gaps.len());
        work(self).inspect_err(|_| {
            self.helpers.truncate(helpers);
            self.gaps.truncate(gaps);
        })
    }

    /// Translates a function once, as a private one of the recipe, and returns its name.
    pub fn helper(&mut self, method: Method<'a>) -> Outcome<String> {
        let is_same = |it: &&Helper<'a>| {
            Rc::ptr_eq(&it.function, &method.function)
                && it.purpose == self.purpose
                && it.class.as_ref().map(Rc::as_ptr) == method.class.as_ref().map(Rc::as_ptr)
        };
        if let Some(known) = self.helpers.iter().find(is_same) {
            return Ok(known.name.clone());
        }
        let own = if let Body::Statements(it) = method.function.body {
            it.name.trim_matches('_')
        } else {
            "lambda"
        };
        let mut names =
            [format!("_{own}")].into_iter().chain((2..).map(|number| format!("_{own}_{number}")));
        let name =
            names.find(|name| self.helpers.iter().all(|it| it.name != *name)).unwrap_or_default();
        let (index, Method { function, class }) = (self.helpers.len(), method.clone());
        let (purpose, text) = (self.purpose, String::new());
        self.helpers.push(Helper { function, class, purpose, name: name.clone(), text });
        self.helpers[index].text = self.function(&name, method)?;
        Ok(name)
    }

    pub fn function(&mut self, name: &str, method: Method<'a>) -> Outcome<String> {
        let function = method.function.clone();
        let mut frame = Frame::of(method)?;
        match function.body {
            Body::Statements(it) => {
                let text = self.definition(&mut frame, name, &it.parameters, &it.body)?;
                Ok(self.with_origin(&function.place(), text))
            }
            Body::Lambda(body) => {
                let parameters = self.parameters(&mut frame, function.parameters)?;
                let result = self.expression(&mut frame, body)?;
                let text = format!("def {name}({parameters}):\n    return {result}\n");
                Ok(self.with_origin(&function.place(), text))
            }
        }
    }

    /// Ends the first line with the place that it came from, which hone names if the line fails.
    fn with_origin(&self, place: &Place, mut text: String) -> String {
        let end = text.find('\n').filter(|&it| !text[..it].contains(".py:"));
        if let Some(end) = end.filter(|_| place.file.ends_with(".py")) {
            text.insert_str(end, &place.as_comment(self.package.scope.file));
        }
        text
    }

    fn definition(
        &mut self,
        frame: &mut Frame<'a>,
        name: &str,
        parameters: &'a ast::Parameters,
        body: &'a [Stmt],
    ) -> Outcome<String> {
        let parameters = self.parameters(frame, Some(parameters))?;
        frame.locals.extend(assigned_names(body));
        Ok(format!("def {name}({parameters}):\n{}", self.block(frame, body)?))
    }

    fn parameters(
        &mut self,
        frame: &mut Frame<'a>,
        parameters: Option<&'a ast::Parameters>,
    ) -> Outcome<String> {
        let Some(parameters) = parameters else { return Ok(String::new()) };
        let mut written = Vec::new();
        for parameter in parameters.iter_non_variadic_params() {
            written.push(match &parameter.default {
                Some(default) => {
                    format!("{} = {}", parameter.name(), self.expression(frame, default)?)
                }
                None => parameter.name().to_string(),
            });
        }
        if parameters.vararg.is_some() || !parameters.kwonlyargs.is_empty() {
            let rest = parameters.vararg.as_ref().map_or("", |it| &it.name);
            written.insert(written.len() - parameters.kwonlyargs.len(), format!("*{rest}"));
        }
        written.extend(parameters.kwarg.iter().map(|it| format!("**{}", it.name)));
        frame.locals.extend(parameters.iter().map(|it| it.name().to_string()));
        Ok(written.join(", "))
    }
}

impl<'a> Frame<'a> {
    fn of(method: Method<'a>) -> Outcome<Self> {
        let function = method.function.clone();
        if let Some(fault) = &function.decoration.unknown {
            return Err(fault.clone());
        }
        let first =
            function.parameters.and_then(|it| it.iter().next()).map(|it| it.name().as_str());
        let receiver = first.filter(|_| method.class.is_some());
        let (locals, prefixes) = (BTreeSet::new(), ["prefix".to_owned()].into());
        let scope = function.scope.clone();
        Ok(Self {
            method,
            scope,
            receiver,
            locals,
            prefixes,
            files: BTreeSet::new(),
            is_in_branch: false,
        })
    }

    /// Whether it is a variable of the function's, or an item of one.
    fn is_local(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Name(name) => self.locals.contains(&*name.id),
            Expr::Subscript(it) => self.is_local(&it.value),
            _ => false,
        }
    }

    fn is_prefix(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Name(name) => self.prefixes.contains(&*name.id),
            Expr::Subscript(it) => it.value.as_name_expr().is_some_and(|it| it.id == "paths"),
            Expr::Attribute(it) => {
                matches!(&*it.attr, "prefix" | "component_prefix" | "home")
                    || self.is_prefix(&it.value)
            }
            Expr::Call(it) => it
                .func
                .as_attribute_expr()
                .is_some_and(|it| &*it.attr == "join" && self.is_prefix(&it.value)),
            _ => false,
        }
    }
}
