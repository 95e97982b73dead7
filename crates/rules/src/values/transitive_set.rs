//! Sets that are built along dependencies, and share all that their children have.

use super::Datum;
use super::arguments::{Arguments, FileSet, Part, Style, Uses};
use super::command_arguments::CommandArguments;
use crate::evaluation::KeptFunction;
use anyhow::{Context, Result, anyhow};
use foldhash::{HashMap, HashSet};
use hone_starlark::unknown;
use starlark::collections::SmallMap;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::typing::StarlarkCallable;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::Arc;

const ORDERS: [(&str, Order); 4] = [
    ("preorder", Order::Pre),
    ("postorder", Order::Post),
    ("topological", Order::Topological),
    ("bfs", Order::Breadth),
];

#[derive(Clone, Copy)]
pub enum Order {
    Pre,
    Post,
    Topological,
    Breadth,
}

type Functions = Vec<(String, KeptFunction)>;

pub struct Definition {
    arguments: Functions,
    json: Functions,
    reductions: Functions,
}

/// Its projections and reductions are computed when it is made, in the order of its definition's.
pub struct Node {
    definition: SetType,
    value: Option<Datum>,
    children: Vec<TransitiveSet>,
    arguments: Vec<Arc<Arguments>>,
    files: Vec<Option<Arc<FileSet>>>,
    json: Vec<Datum>,
    reductions: Vec<Datum>,
}

handle!(SetType(Definition));
handle!(TransitiveSet(Node));

impl TransitiveSet {
    pub fn new<'v>(
        definition: &SetType,
        value: Option<Value<'v>>,
        children: Vec<TransitiveSet>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Self> {
        if children.iter().any(|child| !Arc::ptr_eq(&child.definition.0, &definition.0)) {
            return Err(anyhow!("the children of a transitive set must be of its own type").into());
        }
        let heap = eval.heap();
        let mut call = |function: &KeptFunction, arguments: &[Value<'v>]| {
            let result = eval.eval_function(function.get(eval)?, arguments, &[])?;
            starlark::Result::Ok(Datum::of(result)?)
        };
        let (mut arguments, mut files, mut json, mut reductions) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (number, (_, function)) in definition.arguments.iter().enumerate() {
            let mut uses = Uses::default();
            if let Some(value) = value {
                arguments.push(Arguments::of(&call(function, &[value])?)?);
                arguments[number].collect(&mut uses);
            }
            if !uses.outputs.is_empty() {
                return Err(anyhow!("a projection cannot have outputs").into());
            }
            uses.sets.extend(children.iter().filter_map(|child| child.files(number)));
            files.push(FileSet::new(uses));
        }
        for ((_, function), value) in definition.json.iter().filter_map(|it| Some((it, value?))) {
            json.push(call(function, &[value])?);
        }
        for (number, (_, function)) in definition.reductions.iter().enumerate() {
            let below = Datum::List(
                children.iter().map(|child| child.reductions[number].clone()).collect(),
            );
            reductions
                .push(call(function, &[below.to_value(heap), value.unwrap_or(Value::new_none())])?);
        }
        let (definition, value) = (definition.clone(), value.map(Datum::of).transpose()?);
        Ok(Self(Arc::new(Node { definition, value, children, arguments, files, json, reductions })))
    }

    pub fn files(&self, projection: usize) -> Option<Arc<FileSet>> {
        self.files[projection].clone()
    }

    pub fn arguments(&self, projection: usize) -> Option<&Arc<Arguments>> {
        self.arguments.get(projection)
    }

    /// Each once. It keeps its own stack, since sets may be of any depth.
    pub fn members(&self, order: Order) -> Vec<&Self> {
        let (mut seen, mut members) = (HashSet::default(), Vec::new());
        let mut is_new = |set: &Self| seen.insert(Arc::as_ptr(&set.0));
        match order {
            Order::Pre | Order::Post => {
                let mut stack = vec![(self, false)];
                while let Some((set, is_entered)) = stack.pop() {
                    if !is_entered && is_new(set) {
                        stack.push((set, true));
                        stack.extend(set.children.iter().rev().map(|child| (child, false)));
                        members.extend(matches!(order, Order::Pre).then_some(set));
                    }
                    members.extend((is_entered && matches!(order, Order::Post)).then_some(set));
                }
            }
            Order::Breadth => {
                members.push(self);
                let mut next = 0;
                while let Some(&set) = members.get(next) {
                    members.extend(set.children.iter().filter(|child| is_new(child)));
                    next += 1;
                }
            }
            Order::Topological => {
                let mut parents = HashMap::<_, usize>::default();
                for child in self.members(Order::Pre).iter().flat_map(|set| &set.children) {
                    *parents.entry(Arc::as_ptr(&child.0)).or_default() += 1;
                }
                let mut stack = vec![self];
                while let Some(set) = stack.pop() {
                    members.push(set);
                    stack.extend(set.children.iter().rev().filter(|child| {
                        let left = parents.entry(Arc::as_ptr(&child.0));
                        *left.and_modify(|left| *left -= 1).or_default() == 0
                    }));
                }
            }
        }
        members
    }
}

fn position<T>(what: &str, name: &str, known: &[(impl AsRef<str>, T)]) -> Result<usize> {
    let names = known.iter().map(|it| it.0.as_ref());
    names.clone().position(|it| it == name).with_context(|| unknown(what, name, names))
}

fn order(name: &str) -> Result<Order> {
    Ok(ORDERS[position("ordering", name, &ORDERS)?].1)
}

impl fmt::Display for TransitiveSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<transitive set with {} children>", self.children.len())
    }
}

#[starlark_value(type = "TransitiveSet")]
impl<'v> StarlarkValue<'v> for TransitiveSet {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = methods);
        Some(METHODS.methods())
    }
}

/// What `ctx.actions.tset` makes. An `ordering` is `"preorder"`, `"postorder"`, `"bfs"`, or
/// `"topological"`, which puts each member after all that have it as a child.
#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    /// The projection of every member, for a command. Its files enter the graph once, however many actions use it.
    fn project_as_args(
        this: &TransitiveSet,
        projection: &str,
        #[starlark(require = named, default = "preorder")] ordering: &str,
    ) -> anyhow::Result<CommandArguments> {
        let number = position("projection", projection, &this.definition.arguments)?;
        let part = Part::Projection(this.clone(), number, order(ordering)?);
        Ok(CommandArguments::from_parts(vec![part], Vec::new(), Style::default()))
    }

    /// The list of every member's projection, for `write_json`.
    fn project_as_json<'v>(
        this: &TransitiveSet,
        projection: &str,
        #[starlark(require = named, default = "preorder")] ordering: &str,
        heap: Heap<'v>,
    ) -> anyhow::Result<Vec<Value<'v>>> {
        let number = position("projection", projection, &this.definition.json)?;
        let members = this.members(order(ordering)?);
        let values = members.iter().filter_map(|it| it.json.get(number));
        Ok(values.map(|it| it.to_value(heap)).collect())
    }

    /// The result of a reduction over the whole set.
    fn reduce<'v>(
        this: &TransitiveSet,
        reduction: &str,
        heap: Heap<'v>,
    ) -> anyhow::Result<Value<'v>> {
        Ok(this.reductions[position("reduction", reduction, &this.definition.reductions)?]
            .to_value(heap))
    }

    /// The list of every member's value. It costs as much as the set is large.
    fn traverse<'v>(
        this: &TransitiveSet,
        #[starlark(require = named, default = "preorder")] ordering: &str,
        heap: Heap<'v>,
    ) -> anyhow::Result<Vec<Value<'v>>> {
        let members = this.members(order(ordering)?);
        Ok(members.iter().filter_map(|it| it.value.as_ref()).map(|it| it.to_value(heap)).collect())
    }

    /// Its own value, or `None`.
    #[starlark(attribute)]
    fn value<'v>(this: &TransitiveSet, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        Ok(this.value.as_ref().unwrap_or(&Datum::None).to_value(heap))
    }
}

impl fmt::Display for SetType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<type of transitive set>")
    }
}

#[starlark_value(type = "TransitiveSetType")]
impl<'v> StarlarkValue<'v> for SetType {}

#[starlark_module]
#[starlark_types(TransitiveSet as TransitiveSet)]
pub fn set_functions(builder: &mut GlobalsBuilder) {
    /// A type of transitive set, for `ctx.actions.tset`. Each argument maps names to functions.
    ///
    /// # Arguments
    /// * `args_projections`: Each takes a member's value, and returns what `cmd_args` takes.
    /// * `json_projections`: Each takes a member's value, and returns what `write_json` takes.
    /// * `reductions`: Each takes the list of its results for the children, and the value or `None`.
    fn transitive_set<'v>(
        #[starlark(require = named)] args_projections: Option<
            SmallMap<String, StarlarkCallable<'v>>,
        >,
        #[starlark(require = named)] json_projections: Option<
            SmallMap<String, StarlarkCallable<'v>>,
        >,
        #[starlark(require = named)] reductions: Option<SmallMap<String, StarlarkCallable<'v>>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<SetType> {
        let hold = |functions: Option<SmallMap<String, StarlarkCallable<'v>>>| {
            let functions = functions.into_iter().flatten();
            functions
                .map(|(name, function)| Ok((name, KeptFunction::new(function.0, eval)?)))
                .collect::<Result<Functions>>()
        };
        Ok(SetType(Arc::new(Definition {
            arguments: hold(args_projections)?,
            json: hold(json_projections)?,
            reductions: hold(reductions)?,
        })))
    }
}
