//! When a method that cannot be converted does anything, so that it stops only those builds.

use crate::directives::conditions;
use crate::python::{Body, Function, Value};
use crate::sources::File;
use ruff_python_ast::{CmpOp, Expr, Stmt};

const SPECS: [&str; 4] = ["spec", "self.spec", "pkg.spec", "self.pkg.spec"];

/// It does nothing unless one of these holds. The result is `None` if that cannot be told.
pub fn of(function: &Function<'_>) -> Option<Vec<String>> {
    let Body::Statements(definition) = function.body else { return None };
    let (file, mut guards) = (function.scope.file, Vec::new());
    for statement in &definition.body {
        match statement {
            Stmt::Pass(_) => {}
            Stmt::Expr(it) if it.value.is_string_literal_expr() => {}
            Stmt::Assign(_) if file.text(statement) == "spec = self.spec" => {}
            Stmt::If(it)
                if let (Expr::UnaryOp(test), [Stmt::Return(_)]) = (&*it.test, &it.body[..])
                    && test.op.is_not()
                    && it.elif_else_clauses.is_empty() =>
            {
                return Some([guards, needs(file, &test.operand)?].concat());
            }
            Stmt::If(it) => {
                guards.extend(needs(file, &it.test)?);
                for clause in &it.elif_else_clauses {
                    guards.extend(needs(file, clause.test.as_ref()?)?);
                }
            }
            _ => return None,
        }
    }
    Some(guards)
}

/// The test is false unless one of these holds.
fn needs(file: &File, test: &Expr) -> Option<Vec<String>> {
    let spec = |text: &Expr| {
        let text = Value::text(text.as_string_literal_expr()?.value.to_str());
        conditions(&text).ok().filter(|it| !it.is_empty())
    };
    match test {
        Expr::BoolOp(it) if it.op.is_and() => it.values.iter().find_map(|it| needs(file, it)),
        Expr::BoolOp(it) => it
            .values
            .iter()
            .map(|it| needs(file, it))
            .collect::<Option<Vec<_>>>()
            .map(|it| it.concat()),
        Expr::Call(it) if let [only] = &*it.arguments.args => {
            let owner = file.text(&*it.func).strip_suffix(".satisfies")?;
            spec(only).filter(|_| SPECS.contains(&owner))
        }
        Expr::Compare(it) => match (file.text(&*it.left), &*it.ops, &*it.comparators) {
            (_, [CmpOp::In], [owner]) if SPECS.contains(&file.text(owner)) => spec(&it.left),
            ("sys.platform" | "spec.platform" | "self.spec.platform", [CmpOp::Eq], [name]) => {
                match name.as_string_literal_expr()?.value.to_str() {
                    "win32" => Some(vec!["platform=windows".into()]),
                    name @ ("darwin" | "linux" | "windows") => {
                        Some(vec![format!("platform={name}")])
                    }
                    _ => None,
                }
            }
            _ => None,
        },
        _ => None,
    }
}
