//! Rewriting expressions. Names and attributes are accepted only if `vocabulary` has them.

use super::{Frame, Method, Purpose, Translator, cases, satisfies, vocabulary};
use crate::python::{Class, MUTATING_METHODS, Outcome, Value, quote, tuple};
use crate::sources::Fault;
use ruff_python_ast::{self as ast, CmpOp, Expr, Operator, UnaryOp};
use std::rc::Rc;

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

const ATOM: u8 = 9;

/// Starlark's `%` and `format` have no widths, names or attributes.
fn has_rich_format(template: &str, is_percent: bool) -> bool {
    match is_percent {
        true => template.replace("%%", "").split('%').skip(1).any(|it| !it.starts_with(['s', 'd'])),
        false => template
            .replace("{{", "")
            .split('{')
            .skip(1)
            .any(|it| it.split('}').next().is_some_and(|it| it.contains([':', '!', '.', '[']))),
    }
}

impl<'a> Frame<'a> {
    fn has_parameter(&self, name: &str) -> bool {
        self.method.function.parameters.is_some_and(|it| it.includes(name))
    }

    fn unsupported(&self, expression: &Expr) -> Fault {
        let file = self.scope.file;
        file.fault(expression, format!("a recipe has nothing for {}", file.excerpt(expression)))
    }
}

impl<'a> Translator<'_, 'a> {
    fn operand(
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
            Expr::BinOp(it) if !matches!(it.op, Operator::Pow | Operator::MatMult) => {
                let template = it.left.as_string_literal_expr().filter(|_| it.op == Operator::Mod);
                if template.is_some_and(|it| has_rich_format(it.value.to_str(), true)) {
                    return Err(frame.unsupported(expression));
                }
                let left = self.operand(frame, &it.left, own.max(6))?;
                format!("{left} {} {}", it.op, self.operand(frame, &it.right, own + 1)?)
            }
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
            Expr::Subscript(it)
                if let Some(receiver) = frame.receiver
                    && self.instance(frame, &it.value).is_some() =>
            {
                match it.slice.as_string_literal_expr().map(|it| it.value.to_str()) {
                    Some("c" | "cxx" | "fortran") => format!("{receiver}.compiler"),
                    _ => return Err(frame.unsupported(expression)),
                }
            }
            // A query such as `hdf5:hl`, and a compiler, are no package of a solved graph.
            Expr::Subscript(it)
                if let Some(key) =
                    it.slice.as_string_literal_expr().map(|it| it.value.to_str())
                    && file.text(&*it.value).ends_with("spec")
                    && (key.contains(':') || hone_pkg::LANGUAGES.contains(&key)) =>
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

    /// The value of a name from outside the function, or of an attribute of a module or a class.
    pub(super) fn global(
        &mut self,
        frame: &Frame<'a>,
        expression: &'a Expr,
    ) -> Option<Outcome<Value<'a>>> {
        let is_global = match expression {
            Expr::Name(name) => !frame.locals.contains(&*name.id),
            Expr::Attribute(it) if !frame.is_prefix(&it.value) => matches!(
                self.global(frame, &it.value)?,
                Ok(Value::Module(_) | Value::Builtin(_) | Value::Class(_))
            ),
            _ => false,
        };
        is_global.then(|| self.interpreter.evaluate(&frame.scope, expression))
    }

    fn constant(
        &mut self,
        frame: &Frame<'a>,
        expression: &'a Expr,
        value: &Value<'a>,
    ) -> Outcome<String> {
        match value {
            Value::Builtin(name) => vocabulary::global(name, self.purpose, frame.receiver)
                .ok_or_else(|| frame.unsupported(expression)),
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
            let items = self.operand(frame, &it.iter, 1)?;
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
                            || it.format_spec.is_some()
                            || !(it.conversion.is_none() || it.conversion.is_str())
                        {
                            return Err(frame.unsupported(whole));
                        }
                        template += "{}";
                        values.push(self.expression(frame, &it.expression)?);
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
        // A function of the recipe's own may call its parameters what it likes.
        let owner = call.func.as_attribute_expr().map(|it| &*it.value);
        let is_own = matches!(self.global(frame, &call.func), Some(Ok(Value::Function(_))))
            || owner.is_some_and(|it| self.instance(frame, it).is_some());
        for keyword in &call.arguments.keywords {
            match keyword.arg.as_deref().filter(|_| !is_own) {
                Some(name) if vocabulary::is_unsupported_keyword(name, self.purpose) => {
                    return Err(frame.unsupported(whole));
                }
                Some(name)
                    if vocabulary::is_ignorable_keyword(name)
                        && frame.scope.file.text(&*call.func) != "dict" =>
                {
                    continue;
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

    /// If the expression is `self`, `self.pkg` or `super()`: its class, and where to look for members.
    fn instance(
        &self,
        frame: &Frame<'a>,
        expression: &Expr,
    ) -> Option<(Rc<Class<'a>>, Vec<Rc<Class<'a>>>)> {
        let class = frame.method.class.clone()?;
        match expression {
            Expr::Name(name) if Some(&*name.id) == frame.receiver => {
                Some((class.clone(), class.lineage()))
            }
            Expr::Name(name) if name.id == "pkg" && frame.has_parameter("pkg") => {
                Some((self.package.clone(), self.package.lineage()))
            }
            Expr::Attribute(it) if &*it.attr == "pkg" => self
                .instance(frame, &it.value)
                .map(|_| (self.package.clone(), self.package.lineage())),
            Expr::Call(it) if it.func.as_name_expr().is_some_and(|it| it.id == "super") => {
                let is_this = |member: &Value<'a>| matches!(member, Value::Function(it) if it.with_earlier().iter().any(|it| Rc::ptr_eq(it, &frame.method.function)));
                let lacks_this =
                    |it: &Rc<Class<'a>>| !it.scope.names.borrow().values().any(is_this);
                let below = class.lineage().into_iter().skip_while(lacks_this).skip(1).collect();
                Some((class, below))
            }
            _ => None,
        }
    }

    /// Translates an attribute, or with `arguments` a call of the method.
    fn attribute(
        &mut self,
        frame: &mut Frame<'a>,
        whole: &'a Expr,
        attribute: &'a ast::ExprAttribute,
        arguments: Option<Vec<String>>,
    ) -> Outcome<String> {
        let (owner, name) = (&*attribute.value, attribute.attr.as_str());
        let call = arguments.as_ref().map(|it| format!("({})", it.join(", "))).unwrap_or_default();
        if let Some(((class, lineage), receiver)) = self.instance(frame, owner).zip(frame.receiver)
        {
            let mut text = match vocabulary::is_of_self(name) {
                true => format!("{receiver}.{name}{call}"),
                false => String::new(),
            };
            for case in cases(&class, &lineage, name).into_iter().rev() {
                let meaning =
                    self.member(frame, whole, &case.member, &class, arguments.as_deref())?;
                text = match (case.when.is_empty(), text.is_empty()) {
                    (true, _) => meaning,
                    (_, true) => return Err(frame.unsupported(whole)),
                    _ => format!("({meaning} if {} else {text})", satisfies(receiver, &case.when)),
                };
            }
            return if text.is_empty() { Err(frame.unsupported(whole)) } else { Ok(text) };
        }
        if let Expr::Attribute(target) = owner
            && (&*target.attr, name) == ("target", "family")
        {
            return Ok(format!("{}.target", self.operand(frame, &target.value, ATOM)?));
        }
        let template = owner.as_string_literal_expr().map(|it| it.value.to_str());
        let spelling = match &arguments {
            None if frame.is_prefix(owner) => Some(name),
            None => vocabulary::attribute(name),
            // A constant is written out where it is used, so a change to it would be lost.
            Some(_) if MUTATING_METHODS.contains(&name) && !frame.is_local(owner) => None,
            Some(_)
                if name == "format" && template.is_some_and(|it| has_rich_format(it, false)) =>
            {
                None
            }
            Some(_) => vocabulary::is_method(name).then_some(name),
        };
        let owner = self.operand(frame, owner, ATOM)?;
        let name = spelling.ok_or_else(|| frame.unsupported(whole))?;
        match (name, arguments.as_deref()) {
            // A `Prefix` is not a string in Starlark, so `join` would refuse it.
            ("join", Some([items])) if template.is_some() => {
                Ok(format!("{owner}.join(map(str, {items}))"))
            }
            // The package's own files are not there when its build is planned.
            ("libs" | "headers", None)
                if !attribute.value.is_subscript_expr() && owner.ends_with("spec") =>
            {
                Err(frame.unsupported(whole))
            }
            _ => Ok(format!("{owner}.{name}{call}")),
        }
    }

    fn member(
        &mut self,
        frame: &Frame<'a>,
        whole: &'a Expr,
        member: &Value<'a>,
        class: &Rc<Class<'a>>,
        arguments: Option<&[String]>,
    ) -> Outcome<String> {
        let (receiver, listed) =
            (frame.receiver.unwrap_or_default(), arguments.map(|it| it.join(", ")));
        let call = listed.as_ref().map(|it| format!("({it})")).unwrap_or_default();
        let function = match member {
            Value::Function(function) => function,
            Value::Unknown(fault) => return Err((**fault).clone()),
            _ => return Ok(self.constant(frame, whole, member)? + &call),
        };
        let class = Some(class.clone()).filter(|_| !function.decoration.is_static);
        let name = self.helper(Method { function: function.clone(), class })?;
        Ok(match listed.as_deref() {
            _ if function.decoration.is_static => name + &call,
            _ if function.decoration.is_property => format!("{name}({receiver}){call}"),
            Some("") => format!("{name}({receiver})"),
            Some(listed) => format!("{name}({receiver}, {listed})"),
            None => format!("(lambda *a, **k: {name}({receiver}, *a, **k))"),
        })
    }
}
