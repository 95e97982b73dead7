//! A program that a recipe can run, or name by its path.

use allocative::Allocative;
use starlark::any::ProvidesStaticType;
use starlark::eval::{Arguments, Evaluator};
use starlark::starlark_simple_value;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Value, starlark_value};
use std::fmt;

#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Executable(pub String);

starlark_simple_value!(Executable);

impl fmt::Display for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[starlark_value(type = "Executable")]
impl<'v> StarlarkValue<'v> for Executable {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        match name {
            "path" => Some(heap.alloc(&*self.0)),
            "name" => Some(heap.alloc(self.0.rsplit('/').next()?)),
            _ => None,
        }
    }

    fn invoke(
        &self,
        me: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let execute = super::of_prelude("_execute", eval.heap())?;
        super::forward(execute, Some(me), arguments, eval)
    }
}
