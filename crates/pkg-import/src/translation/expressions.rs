//! Rewriting expressions. Names and attributes are accepted only if `vocabulary` has them.

use super::members::indexed_by_name;
use super::vocabulary::Callee;
use super::{Frame, Method, Purpose, Translator, formats, vocabulary};
use crate::python::{Outcome, Value, quote, tuple};
use crate::sources::Fault;
use ruff_python_ast::{self as ast, CmpOp, Expr, Operator, UnaryOp};

/// How tightly an expression binds, as it is written out.
fn precedence(expression: &Expr) -> u8 {
    match expression {
        Expr::Lambda(_) | Expr::If(_) => 0,
        Expr::BoolOp(it) => 1 + u8::from(it.op.is_and()),
        Expr::Compare(it) if it.ops.len() > 1 => 2,
        Expr::UnaryOp(it) if it.op.is_not() => 3,
        Expr::Compare(_) => 4,
        Expr::BinOp(it) => match it.op {
            Operator::Add | Operator::Sub => 6,
            Operator::Mult | Operator::Div | Operator::FloorDiv | Operator::Mod => 7,
            _ => 5,
        },
        Expr::UnaryOp(_) => 8,
        _ => ATOM,
    }
}

pub const ATOM: u8 = 9;

impl<'a> Frame<'a> {
    pub(super) fn has_parameter(&self, name: &str) -> bool {
        self.method.function.parameters.is_some_and(|it| it.includes(name))
    }

    pub(super) fn unsupported(&self, expression: &Expr) -> Fault {
        let file = self.scope.file;
        file.fault(expression, format!("a recipe has nothing for {}", file.excerpt(expression)))
    }
}

impl<'a> Translator<'_, 'a> {
    pub(super) fn operand(
        &mut self,
        frame: &mut Frame<'a>,
        expression: &'a Expr,
        least: u8,
    ) -> Outcome<String> {
        let text = self.expression(frame, expression)?;
        Ok(if precedence(expression) < least { format!("({text})") } else { text })
    }

    pub(super) fn all(
        &mut self,
        frame: &mut Frame<'a>,
        expressions: &'a [Expr],
        least: u8,
    ) -> Outcome<Vec<String>> {
        expressions.iter().map(|it| self.operand(frame, it, least)).collect()
    }

    pub(super) fn expression(
        &mut self,
        frame: &mut Frame<'a>,
        expression: &'a Expr,
    ) -> Outcome<String> {
        let (file, own) = (frame.scope.file, precedence(expression));
        if let Some(value) = self.global(frame, expression) {
            return self.constant(frame, expression, &value?);
        }
        Ok(match expression {
            Expr::Name(name) => name.id.to_string(),
            Expr::NoneLiteral(_) | Expr::BooleanLiteral(_) => file.text(expression).into(),
            Expr::NumberLiteral(ast::ExprNumberLiteral {
                value: ast::Number::Int(number), ..
            }) if number.as_i64().is_some() => number.to_string(),
            Expr::NumberLiteral(ast::ExprNumberLiteral {
                value: ast::Number::Float(number),
                ..
            }) => format!("{number:?}"),
            Expr::StringLiteral(it) => quote(it.value.to_str()),
            Expr::FString(it) => self.interpolation(frame, expression, it)?,
            Expr::List(it) => self.list(frame, &it.elts)?,
            Expr::Tuple(it) if it.elts.iter().any(Expr::is_starred_expr) => {
                format!("tuple({})", self.list(frame, &it.elts)?)
            }
            Expr::Tuple(it) => tuple(&self.all(frame, &it.elts, 0)?),
            Expr::Dict(it) => {
                let mut entries = Vec::new();
                for item in &it.items {
                    let key = item.key.as_ref().ok_or_else(|| frame.unsupported(expression))?;
                    let key = self.expression(frame, key)?;
                    entries.push(format!("{key}: {}", self.expression(frame, &item.value)?));
                }
                format!("{{{}}}", entries.join(", "))
            }
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. }) => {
                let loops = self.loops(frame, generators)?;
                format!("[{}{loops}]", self.expression(frame, elt)?)
            }
            Expr::Set(it) => format!("set({})", self.list(frame, &it.elts)?),
            Expr::SetComp(it) => {
                let loops = self.loops(frame, &it.generators)?;
                format!("set([{}{loops}])", self.expression(frame, &it.elt)?)
            }
            Expr::DictComp(ast::ExprDictComp { key: Some(key), value, generators, .. }) => {
                let loops = self.loops(frame, generators)?;
                let key = self.expression(frame, key)?;
                format!("{{{key}: {}{loops}}}", self.expression(frame, value)?)
            }
            Expr::BoolOp(it) => self.all(frame, &it.values, own + 1)?.join(&format!(" {} ", it.op)),
            Expr::UnaryOp(it) => {
                let space = if it.op == UnaryOp::Not { " " } else { "" };
                format!("{}{space}{}", it.op, self.operand(frame, &it.operand, own)?)
            }
            Expr::BinOp(it)
                if let template = it.left.as_string_literal_expr().map(|it| it.value.to_str())
                    && it.op == Operator::Mod
                    && !template.is_some_and(formats::is_plain_percent) =>
            {
                if !template.is_none_or(formats::is_known_percent) {
                    return Err(frame.unsupported(expression));
                }
                let left = self.expression(frame, &it.left)?;
                format!("percent({left}, {})", self.expression(frame, &it.right)?)
            }
            Expr::BinOp(it) if !matches!(it.op, Operator::Pow | Operator::MatMult) => {
                let left = self.operand(frame, &it.left, own.max(6))?;
                format!("{left} {} {}", it.op, self.operand(frame, &it.right, own + 1)?)
            }
            Expr::Compare(it) if let Some(text) = self.membership(frame, it)? => text,
            Expr::Compare(it) => {
                let (mut left, mut parts) = (self.operand(frame, &it.left, 5)?, Vec::new());
                for (operator, right) in it.ops.iter().zip(&it.comparators) {
                    let right = match (operator, right) {
                        (CmpOp::In | CmpOp::NotIn, Expr::Set(set)) => {
                            self.list(frame, &set.elts)?
                        }
                        (CmpOp::In | CmpOp::NotIn, Expr::Attribute(it))
                            if &*it.attr == "architecture" =>
                        {
                            let spec = self.operand(frame, &it.value, ATOM)?;
                            format!("{spec}.platform + \"-\" + {spec}.target")
                        }
                        _ => self.operand(frame, right, 5)?,
                    };
                    let operator = match operator {
                        CmpOp::Is => CmpOp::Eq,
                        CmpOp::IsNot => CmpOp::NotEq,
                        other => *other,
                    };
                    parts.push(format!("{left} {operator} {right}"));
                    left = right;
                }
                parts.join(" and ")
            }
            Expr::If(it) => {
                let (body, test) =
                    (self.operand(frame, &it.body, 1)?, self.operand(frame, &it.test, 1)?);
                format!("{body} if {test} else {}", self.expression(frame, &it.orelse)?)
            }
            Expr::Lambda(it) => {
                let parameters = self.parameters(frame, it.parameters.as_deref())?;
                format!("lambda {parameters}: {}", self.expression(frame, &it.body)?)
            }
            Expr::Subscript(it) if self.is_environment(frame, &it.value) => {
                let getenv = self.constant(frame, &it.value, &Value::builtin("os.getenv"))?;
                let name = self.expression(frame, &it.slice)?;
                format!("{getenv}({name})")
            }
            Expr::Subscript(it)
                if let Some(receiver) = frame.receiver
                    && self.instance(frame, &it.value).is_some() =>
            {
                match indexed_by_name(expression).map(|it| it.1) {
                    Some("c" | "cxx" | "fortran") => format!("{receiver}.compiler"),
                    _ => format!(
                        "package_of({receiver}.spec[{}])",
                        self.expression(frame, &it.slice)?
                    ),
                }
            }
            // A compiler is no package of a solved graph.
            Expr::Subscript(_)
                if self
                    .dependency(frame, expression)
                    .is_some_and(|it| hone_pkg::LANGUAGES.contains(&it)) =>
            {
                return Err(frame.unsupported(expression));
            }
            Expr::Subscript(it) => format!(
                "{}[{}]",
                self.operand(frame, &it.value, ATOM)?,
                self.expression(frame, &it.slice)?
            ),
            Expr::Slice(it) => {
                let bounds =
                    [&it.lower, &it.upper].into_iter().chain(it.step.is_some().then_some(&it.step));
                let bounds = bounds.map(|it| {
                    it.as_ref().map_or(Ok(String::new()), |it| self.operand(frame, it, 1))
                });
                bounds.collect::<Outcome<Vec<_>>>()?.join(":")
            }
            Expr::Attribute(it) => self.attribute(frame, expression, it, None)?,
            Expr::Call(it) => self.call(frame, expression, it)?,
            _ => return Err(file.cannot_translate(expression)),
        })
    }

    /// `in` for what is no container in a recipe: a target, and the environment.
    fn membership(
        &mut self,
        frame: &mut Frame<'a>,
        test: &'a ast::ExprCompare,
    ) -> Outcome<Option<String>> {
        let ([operator @ (CmpOp::In | CmpOp::NotIn)], [container]) =
            (&*test.ops, &*test.comparators)
        else {
            return Ok(None);
        };
        let holds = match container {
            Expr::Attribute(it) if &*it.attr == "target" => {
                let spec = self.expression(frame, &it.value)?;
                format!("has_feature({spec}, {})", self.expression(frame, &test.left)?)
            }
            _ if self.is_environment(frame, container) => {
                let getenv = self.constant(frame, container, &Value::builtin("os.getenv"))?;
                format!("({getenv}({}) != None)", self.expression(frame, &test.left)?)
            }
            _ => return Ok(None),
        };
        Ok(Some(if *operator == CmpOp::In { holds } else { format!("(not {holds})") }))
    }

    /// Whether it is `os.environ`, which Spack's recipes also have as `env`.
    pub(super) fn is_environment(&mut self, frame: &Frame<'a>, expression: &'a Expr) -> bool {
        matches!(self.global(frame, expression), Some(Ok(Value::Builtin(it))) if matches!(&*it, "env" | "os.environ"))
    }

    /// The value of a string that is a literal, or a constant from outside the function.
    pub(super) fn known_text(&mut self, frame: &Frame<'a>, text: &'a Expr) -> Option<String> {
        match (text, self.global(frame, text)) {
            (Expr::StringLiteral(it), _) => Some(it.value.to_str().into()),
            (_, Some(Ok(Value::Text(it)))) => Some(it.to_string()),
            _ => None,
        }
    }

    /// The truth of a test that is the same for every build, such as `sys.platform == "win32"`.
    pub(super) fn known_truth(&mut self, frame: &Frame<'a>, test: &'a Expr) -> Option<bool> {
        match test {
            Expr::Compare(it)
                if let ([CmpOp::Eq | CmpOp::NotEq], [right]) = (&*it.ops, &*it.comparators) =>
            {
                Some(
                    (self.known_text(frame, &it.left)? == self.known_text(frame, right)?)
                        == (it.ops[0] == CmpOp::Eq),
                )
            }
            Expr::UnaryOp(it) if it.op.is_not() => {
                self.known_truth(frame, &it.operand).map(|it| !it)
            }
            Expr::BoolOp(it) => {
                let truths = Vec::from_iter(it.values.iter().map(|it| self.known_truth(frame, it)));
                Some(it.op.is_or()).filter(|&decisive| truths.contains(&Some(decisive)))
            }
            _ => match self.global(frame, test)? {
                Ok(Value::Bool(value)) => Some(value),
                _ => None,
            },
        }
    }

    /// The value of a name from outside the function, or of an attribute of a module or a class.
    pub(super) fn global(
        &mut self,
        frame: &Frame<'a>,
        expression: &'a Expr,
    ) -> Option<Outcome<Value<'a>>> {
        let is_global = match expression {
            Expr::Name(name) => !frame.locals.contains(&*name.id),
            Expr::Attribute(it) if !frame.is_prefix(&it.value) => {
                match self.global(frame, &it.value)? {
                    Ok(Value::Builtin(name)) => !vocabulary::is_value(&name),
                    owner => matches!(owner, Ok(Value::Module(_) | Value::Class(_))),
                }
            }
            _ => false,
        };
        is_global.then(|| self.interpreter.evaluate(&frame.scope, expression))
    }

    pub(super) fn constant(
        &mut self,
        frame: &Frame<'a>,
        expression: &'a Expr,
        value: &Value<'a>,
    ) -> Outcome<String> {
        match value {
            Value::Builtin(name) => match vocabulary::global(name, self.purpose, frame.receiver) {
                Some(spelling) => Ok(spelling),
                None => self.spack_global(frame, expression, name),
            },
            Value::Function(function) => {
                self.helper(Method { function: function.clone(), class: None })
            }
            _ => value.literal().map_err(|_| frame.unsupported(expression)),
        }
    }

    pub(super) fn list(&mut self, frame: &mut Frame<'a>, items: &'a [Expr]) -> Outcome<String> {
        let mut parts = Vec::new();
        for run in items.chunk_by(|one, other| !one.is_starred_expr() && !other.is_starred_expr()) {
            parts.push(match run {
                [Expr::Starred(it)] => format!("list({})", self.expression(frame, &it.value)?),
                _ => match self.all(frame, run, 0)? {
                    short if short.concat().len() < 80 => format!("[{}]", short.join(", ")),
                    long => format!("[\n{},\n]", super::indented(&long.join(",\n")).trim_end()),
                },
            });
        }
        Ok(match &parts[..] {
            [] => "[]".into(),
            [only] => only.clone(),
            _ => format!("({})", parts.join(" + ")),
        })
    }

    fn loops(&mut self, frame: &mut Frame<'a>, loops: &'a [ast::Comprehension]) -> Outcome<String> {
        let mut text = String::new();
        for it in loops {
            let items = self.items(frame, &it.iter)?;
            text += &format!(" for {} in {items}", self.target(frame, &it.target)?);
            self.all(frame, &it.ifs, 1)?.iter().for_each(|test| text += &format!(" if {test}"));
        }
        Ok(text)
    }

    /// Starlark's f-strings take only names.
    fn interpolation(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        string: &'a ast::ExprFString,
    ) -> Outcome<String> {
        let (mut template, mut values) = (String::new(), Vec::new());
        let escaped = |text: &str| text.replace('{', "{{").replace('}', "}}");
        for part in &string.value {
            let elements = match part {
                ast::FStringPart::Literal(text) => {
                    template += &escaped(text);
                    continue;
                }
                ast::FStringPart::FString(it) => &it.elements,
            };
            for element in elements {
                match element {
                    ast::InterpolatedStringElement::Literal(it) => template += &escaped(&it.value),
                    ast::InterpolatedStringElement::Interpolation(it) => {
                        if it.debug_text.is_some()
                            || !(it.conversion.is_none() || it.conversion.is_str())
                        {
                            return Err(frame.unsupported(whole));
                        }
                        template += "{}";
                        let value = self.expression(frame, &it.expression)?;
                        values.push(
                            match it.format_spec.as_ref().map(|it| frame.scope.file.text(&**it)) {
                                None => value,
                                Some(form) if formats::is_known_form(form) => {
                                    format!("format({value}, {form:?})")
                                }
                                Some(_) => return Err(frame.unsupported(whole)),
                            },
                        );
                    }
                }
            }
        }
        Ok(format!("{}.format({})", quote(&template), values.join(", ")))
    }

    pub(super) fn arguments(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        call: &'a ast::ExprCall,
    ) -> Outcome<Vec<String>> {
        let (positional, mut written) = (&call.arguments.args, Vec::new());
        let is_starred = positional.iter().any(Expr::is_starred_expr);
        let (mut named, mut rest) = (Vec::new(), Vec::new());
        let callee = self.callee(frame, &call.func);
        for keyword in &call.arguments.keywords {
            let value = frame.scope.file.text(&keyword.value);
            match keyword.arg.as_deref().filter(|_| callee != Callee::Any) {
                Some(name) if vocabulary::is_ignorable_keyword(name, value) => continue,
                Some(name) if !vocabulary::takes_keyword(callee, name, value, self.purpose) => {
                    return Err(frame.unsupported(whole));
                }
                _ => {}
            }
            match (&keyword.arg, self.expression(frame, &keyword.value)?) {
                (Some(name), value) => named.push(format!("{name} = {value}")),
                (None, _) if !rest.is_empty() => return Err(frame.unsupported(whole)),
                (None, value) => rest.push(format!("**{value}")),
            }
        }
        match is_starred {
            true => rest.insert(0, format!("*{}", self.list(frame, positional)?)),
            false => written = self.all(frame, positional, 0)?,
        }
        Ok([written, named, rest].concat())
    }

    fn callee(&mut self, frame: &Frame<'a>, function: &'a Expr) -> Callee {
        let method = function.as_attribute_expr();
        match self.global(frame, function) {
            Some(Ok(Value::Builtin(name))) if &*name == "dict" => Callee::Any,
            Some(Ok(Value::Builtin(name))) if vocabulary::is_program(&name) => Callee::Unknown,
            Some(Ok(Value::Builtin(_))) => Callee::Builtin,
            Some(_) => Callee::Any,
            None => match method.map(|it| (it.attr.as_str(), self.instance(frame, &it.value))) {
                Some(("format" | "update", _)) => Callee::Any,
                Some((name, Some(_))) if vocabulary::is_of_self(name) => Callee::Builtin,
                Some((_, Some(_))) => Callee::Any,
                Some((name, None)) if vocabulary::is_method(name) => Callee::Builtin,
                _ => Callee::Unknown,
            },
        }
    }

    fn call(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        call: &'a ast::ExprCall,
    ) -> Outcome<String> {
        match (self.global(frame, &call.func).transpose()?, &*call.func) {
            (Some(Value::Builtin(name)), _) if name.starts_with("platform.") => {
                let value = self.interpreter.evaluate(&frame.scope, whole)?;
                self.constant(frame, whole, &value)
            }
            // Without `required`, `which` may return `None`, which is not known until the build.
            (Some(Value::Builtin(name)), _)
                if &*name == "which"
                    && matches!(self.purpose, Purpose::Building { .. })
                    && let ([program], [only]) =
                        (&*call.arguments.args, &*call.arguments.keywords)
                    && frame.scope.file.text(only).replace(' ', "") == "required=True" =>
            {
                Ok(format!("Executable({})", self.expression(frame, program)?))
            }
            // Only the members that a method names are converted, so `self` cannot be searched.
            (Some(Value::Builtin(name)), _)
                if matches!(&*name, "getattr" | "hasattr")
                    && call
                        .arguments
                        .args
                        .first()
                        .is_none_or(|it| !vocabulary::is_searchable(frame.scope.file.text(it))) =>
            {
                Err(frame.unsupported(&call.func))
            }
            // A method with no steps may look at a dependency's files, but not at those of its own build.
            (Some(Value::Builtin(name)), _)
                if self.purpose.plans_own_build()
                    && call
                        .arguments
                        .args
                        .iter()
                        .any(|it| frame.scope.file.text(it).contains("spec["))
                    && let Some(spelling) = vocabulary::looker(&name) =>
            {
                Ok(format!("{spelling}({})", self.arguments(frame, whole, call)?.join(", ")))
            }
            // A file is opened for writing by a step.
            (Some(Value::Builtin(name)), _) if &*name == "open" => {
                let mode = call
                    .arguments
                    .args
                    .get(1)
                    .map(|it| frame.scope.file.text(it).trim_matches(['"', '\'']));
                let is_known = match mode {
                    None | Some("r") => self.purpose.has_steps(),
                    Some("w" | "a") => matches!(self.purpose, Purpose::Building { .. }),
                    _ => false,
                };
                let arguments = self.arguments(frame, whole, call)?.join(", ");
                is_known
                    .then(|| format!("open({arguments})"))
                    .ok_or_else(|| frame.unsupported(whole))
            }
            // `Base.method(self)`
            (Some(Value::Bound(ref bound)), _)
                if let (Value::Class(named), Value::Function(function)) = &**bound =>
            {
                let mut arguments = self.arguments(frame, whole, call)?;
                let class = match function.decoration.is_class_method {
                    true => Some(named.clone()).inspect(|_| arguments.insert(0, "None".into())),
                    false => frame.method.class.clone(),
                };
                let helper = self.helper(Method { function: function.clone(), class })?;
                Ok(format!("{helper}({})", arguments.join(", ")))
            }
            (None, Expr::Attribute(it)) => {
                let arguments = self.arguments(frame, whole, call)?;
                self.attribute(frame, &call.func, it, Some(arguments))
            }
            _ => Ok(format!(
                "{}({})",
                self.operand(frame, &call.func, ATOM)?,
                self.arguments(frame, whole, call)?.join(", ")
            )),
        }
    }
}
