//! Rewriting statements. In a branch, one that cannot be rewritten refuses only the builds that reach it.

use super::{Frame, Purpose, Translator, assigned_names, refusal, suite, vocabulary};
use crate::python::{Outcome, Value, quote, tuple};
use ruff_python_ast::{self as ast, Expr, Operator, Stmt};

/// Whether any of these keywords is in the text, even if only in a string.
fn mentions(text: &str, keywords: &[&str]) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| keywords.contains(&it))
}

fn unindented(block: &str) -> String {
    block.lines().map(|it| format!("{}\n", it.strip_prefix("    ").unwrap_or(it))).collect()
}

impl<'a> Translator<'_, 'a> {
    pub(super) fn block(
        &mut self,
        frame: &mut Frame<'a>,
        statements: &'a [Stmt],
    ) -> Outcome<String> {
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
    pub(super) fn items(&mut self, frame: &mut Frame<'a>, items: &'a Expr) -> Outcome<String> {
        let text = self.operand(frame, items, 1)?;
        Ok(if frame.files.contains(&text) { text + ".readlines()" } else { text })
    }

    /// Only a function's own variables can change: what it keeps in `self` would be lost.
    pub(super) fn target(&mut self, frame: &mut Frame<'a>, target: &'a Expr) -> Outcome<String> {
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
