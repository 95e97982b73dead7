//! Rewrites Python's functions in Starlark. It takes only what it knows to mean the same there.

mod expressions;
mod formats;
mod members;
mod vocabulary;

use crate::python::{Body, Class, Function, Interpreter, Outcome, Scope, Value, quote, tuple};
use crate::sources::{Fault, Place};
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{self as ast, Expr, Operator, Stmt};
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

/// Whether any of these keywords is in the text, even if only in a string.
fn mentions(text: &str, keywords: &[&str]) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| keywords.contains(&it))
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

fn unindented(block: &str) -> String {
    block.lines().map(|it| format!("{}\n", it.strip_prefix("    ").unwrap_or(it))).collect()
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

    fn block(&mut self, frame: &mut Frame<'a>, statements: &'a [Stmt]) -> Outcome<String> {
        let mut text = String::new();
        for statement in statements {
            let has_gaps = frame.is_in_branch
                && !matches!(self.purpose, Purpose::Detecting | Purpose::FindingFiles);
            let was_in_branch = frame.is_in_branch;
            frame.is_in_branch |= statement.is_if_stmt();
            match self.attempt(|this| this.statement(frame, statement)) {
                Err(fault) if has_gaps => {
                    text += &refusal(&fault);
                    self.gaps.push(fault);
                    // Starlark refuses a whole function that reads a name which nothing sets.
                    let names = assigned_names(std::slice::from_ref(statement));
                    text.extend(names.iter().map(|name| format!("{name} = None\n")));
                }
                rewritten => {
                    text += &self.with_origin(&frame.scope.file.place(statement), rewritten?)
                }
            }
            let may_return =
                statement.is_if_stmt() && mentions(frame.scope.file.text(statement), &["return"]);
            frame.is_in_branch = was_in_branch || may_return;
        }
        Ok(suite(&text))
    }

    /// `with working_dir(…)`, unless its body could leave it early.
    fn in_directory(
        &mut self,
        frame: &mut Frame<'a>,
        with: &'a ast::StmtWith,
    ) -> Option<Outcome<String>> {
        let [ast::WithItem { context_expr: whole @ Expr::Call(call), optional_vars: None, .. }] =
            &with.items[..]
        else {
            return None;
        };
        let is_it = matches!(self.global(frame, &call.func)?, Ok(Value::Builtin(it)) if &*it == "working_dir");
        let leaves = mentions(frame.scope.file.text(with), &["return", "break", "continue"]);
        (is_it && !leaves && matches!(self.purpose, Purpose::Building { .. })).then(|| {
            let arguments = self.arguments(frame, whole, call)?.join(", ");
            let body = unindented(&self.block(frame, &with.body)?);
            Ok(format!("enter_directory({arguments})\n{body}leave_directory()\n"))
        })
    }

    /// `with open(…) as name`. Its steps need no closing.
    fn with_files(&mut self, frame: &mut Frame<'a>, with: &'a ast::StmtWith) -> Outcome<String> {
        let (file, mut text) = (frame.scope.file, String::new());
        for item in &with.items {
            let is_open = file.text(&item.context_expr).starts_with("open(");
            let name = item.optional_vars.as_deref().filter(|_| is_open);
            let name = name.ok_or_else(|| file.cannot_translate(with))?;
            text += &self.assignment(frame, name, "=", &item.context_expr)?;
            frame.files.insert(file.text(name).into());
        }
        Ok(text + &unindented(&self.block(frame, &with.body)?))
    }

    /// A branch that no build takes is left out, so it needs no mark.
    fn conditional(&mut self, frame: &mut Frame<'a>, it: &'a ast::StmtIf) -> Outcome<String> {
        let others = it.elif_else_clauses.iter().map(|it| (it.test.as_ref(), &it.body));
        let mut text = String::new();
        for (test, body) in [(Some(&*it.test), &it.body)].into_iter().chain(others) {
            match (test, test.map_or(Some(true), |it| self.known_truth(frame, it))) {
                (_, Some(false)) => {}
                (Some(test), None) => {
                    let keyword = if text.is_empty() { "if" } else { "elif" };
                    let head = format!("{keyword} {}:\n", self.expression(frame, test)?);
                    text += &self.with_origin(&frame.scope.file.place(test), head);
                    text += &self.block(frame, body)?;
                }
                _ if text.is_empty() => return Ok(unindented(&self.block(frame, body)?)),
                _ => return Ok(format!("{text}else:\n{}", self.block(frame, body)?)),
            }
        }
        Ok(text)
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Stmt) -> Outcome<String> {
        let file = frame.scope.file;
        Ok(match statement {
            Stmt::Expr(it)
                if it.value.is_string_literal_expr() || self.is_ignorable(frame, &it.value) =>
            {
                String::new()
            }
            Stmt::Expr(it)
                if let Expr::Call(call) = &*it.value
                    && let (Expr::Attribute(method), [name, ..]) =
                        (&*call.func, &*call.arguments.args)
                    && &*method.attr == "pop"
                    && self.is_environment(frame, &method.value) =>
            {
                self.set_variable(frame, &call.func, name, "None")?
            }
            Stmt::Expr(it) => self.expression(frame, &it.value)? + "\n",
            Stmt::Assign(it) => {
                let first = self.assignment(frame, &it.targets[0], "=", &it.value)?;
                let others = it.targets[1..]
                    .iter()
                    .map(|target| self.assignment(frame, target, "=", &it.targets[0]));
                first + &others.collect::<Outcome<String>>()?
            }
            Stmt::AnnAssign(it) => it.value.as_ref().map_or(Ok(String::new()), |value| {
                self.assignment(frame, &it.target, "=", value)
            })?,
            Stmt::AugAssign(it) if !matches!(it.op, Operator::Pow | Operator::MatMult) => {
                self.assignment(frame, &it.target, &format!("{}=", it.op), &it.value)?
            }
            Stmt::Return(it) => match &it.value {
                Some(value) => format!("return {}\n", self.expression(frame, value)?),
                None => "return\n".into(),
            },
            Stmt::If(it) => self.conditional(frame, it)?,
            Stmt::For(it) if it.orelse.is_empty() => {
                let (target, items) =
                    (self.target(frame, &it.target)?, self.items(frame, &it.iter)?);
                format!("for {target} in {items}:\n{}", self.block(frame, &it.body)?)
            }
            Stmt::For(it) => {
                let (target, items) =
                    (self.target(frame, &it.target)?, self.items(frame, &it.iter)?);
                // `for` has no `else` in Starlark, so a flag tells whether the loop was left.
                let flag = format!("left_{}", file.place(it).line);
                let (body, rest) = (self.block(frame, &it.body)?, self.block(frame, &it.orelse)?);
                if mentions(&body, &["continue"]) {
                    return Err(file.cannot_translate(statement));
                }
                format!(
                    "{flag} = False\nfor {target} in {items}:\n    {flag} = True\n{body}    {flag} = False\nif not {flag}:\n{rest}"
                )
            }
            Stmt::With(it) if let Some(text) = self.in_directory(frame, it) => text?,
            Stmt::With(it) => self.with_files(frame, it)?,
            Stmt::Raise(ast::StmtRaise { exc: Some(error), .. }) => {
                let messages = error.as_call_expr().map_or(&[][..], |it| &it.arguments.args);
                // The source of a message will do, if the message cannot be made.
                match self.attempt(|it| it.all(frame, messages, 0)).unwrap_or_default() {
                    messages if messages.is_empty() => {
                        format!("fail({})\n", quote(file.text(&**error)))
                    }
                    messages => format!("fail({})\n", messages.join(", ")),
                }
            }
            Stmt::Assert(it) => {
                let message = it
                    .msg
                    .as_ref()
                    .map_or(Ok(quote(file.text(statement))), |it| self.expression(frame, it))?;
                format!("if not ({}):\n    fail({message})\n", self.expression(frame, &it.test)?)
            }
            Stmt::FunctionDef(it) if it.decorator_list.is_empty() => {
                frame.locals.insert(it.name.to_string());
                self.definition(frame, &it.name, &it.parameters, &it.body)?
            }
            // Any name that is not defined is taken for a module anyway.
            Stmt::Import(it) if it.names.iter().all(|it| it.asname.is_none()) => String::new(),
            Stmt::Pass(_) => String::new(),
            Stmt::Break(_) => "break\n".into(),
            Stmt::Continue(_) => "continue\n".into(),
            _ => return Err(file.cannot_translate(statement)),
        })
    }

    fn assignment(
        &mut self,
        frame: &mut Frame<'a>,
        target: &'a Expr,
        operator: &str,
        value: &'a Expr,
    ) -> Outcome<String> {
        match target {
            Expr::Subscript(it) if self.is_environment(frame, &it.value) => {
                let mut new = self.expression(frame, value)?;
                if let Some(operator) = operator.strip_suffix('=').filter(|it| !it.is_empty()) {
                    new = format!("{} {operator} ({new})", self.expression(frame, target)?);
                }
                return self.set_variable(frame, target, &it.slice, &new);
            }
            Expr::Attribute(it)
                if (it.attr.as_str(), operator) == ("directories", "=")
                    && it.value.is_name_expr() =>
            {
                let (files, new) = (self.target(frame, &it.value)?, self.expression(frame, value)?);
                return Ok(format!("{files} = FileList({files}, directories = {new})\n"));
            }
            _ => {}
        }
        let left = self.target(frame, target)?;
        let text = format!("{left} {operator} {}\n", self.expression(frame, value)?);
        if let Expr::Name(name) = target
            && frame.is_prefix(value)
        {
            frame.prefixes.insert(name.id.to_string());
        }
        Ok(text)
    }

    fn set_variable(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        name: &'a Expr,
        value: &str,
    ) -> Outcome<String> {
        let setenv = self.constant(frame, whole, &Value::builtin("hone.setenv"))?;
        Ok(format!("{setenv}({}, {value})\n", self.expression(frame, name)?))
    }

    /// What a loop goes over.
    fn items(&mut self, frame: &mut Frame<'a>, items: &'a Expr) -> Outcome<String> {
        let text = self.operand(frame, items, 1)?;
        Ok(if frame.files.contains(&text) { text + ".readlines()" } else { text })
    }

    /// Only a function's own variables can change: what it keeps in `self` would be lost.
    fn target(&mut self, frame: &mut Frame<'a>, target: &'a Expr) -> Outcome<String> {
        match target {
            Expr::Name(name) if Some(&*name.id) != frame.receiver => {
                frame.locals.insert(name.id.to_string());
                Ok(name.id.to_string())
            }
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let names =
                    elts.iter().map(|it| self.target(frame, it)).collect::<Outcome<Vec<_>>>()?;
                Ok(tuple(&names))
            }
            Expr::Subscript(it) if frame.is_local(&it.value) && !it.slice.is_slice_expr() => {
                self.expression(frame, target)
            }
            _ => Err(frame.scope.file.fault(
                target,
                format!("a recipe cannot assign to {}", frame.scope.file.excerpt(target)),
            )),
        }
    }

    fn is_ignorable(&mut self, frame: &Frame<'a>, expression: &'a Expr) -> bool {
        let call =
            expression.as_call_expr().filter(|it| it.arguments.find_keyword("file").is_none());
        let called = call.and_then(|it| self.global(frame, &it.func));
        matches!(called, Some(Ok(Value::Builtin(name))) if vocabulary::is_ignorable(&name))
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
