//! The functions that are written in Rust. The prelude has no others.

mod files;
mod installing;
mod options;
mod probes;
mod projects;
mod text;
mod vendored;

pub use options::Options;
pub use vendored::hint_of_names;

use crate::Setup;
use crate::toolchains::{Toolchains, describe_platform};
use crate::values::{self, Builtin, Datum};
use hone_cc::Platform;
use starlark::environment::{GlobalsBuilder, LibraryExtension};
use starlark::values::structs::AllocStruct;
use starlark::values::{FrozenHeap, FrozenValue};

pub const LANGUAGE: &[LibraryExtension] = {
    use LibraryExtension::*;
    &[StructType, RecordType, EnumType, Map, Filter, Partial, Print, Json, Typing, SetType]
};

type Functions = fn(&mut GlobalsBuilder);

pub const NAMESPACES: [(&str, Functions); 2] =
    [("attrs", values::attribute_types), ("option", options::option_functions)];

/// The functions for a file that declares data and no actions.
pub fn for_data() -> GlobalsBuilder {
    GlobalsBuilder::extended_by(LANGUAGE).with(files::file_functions)
}

pub fn natives(setup: &Setup, toolchains: &Toolchains) -> GlobalsBuilder {
    let mut builder = for_data()
        .with(files::artifact_functions)
        .with(probes::probe_functions)
        .with(projects::project_functions)
        .with(installing::install_functions)
        .with(vendored::vendored_functions)
        .with(text::text_functions)
        .with(values::command_functions)
        .with(values::provider_functions)
        .with(values::rule_functions)
        .with(values::set_functions);
    NAMESPACES.iter().for_each(|(name, add)| builder.namespace(name, add));
    Builtin::all().iter().for_each(|provider| builder.set(provider.name(), provider.clone()));
    let config = Datum::structure([
        ("mode", setup.mode.as_str().into()),
        ("lto", Datum::Bool(setup.thin_lto)),
        ("sanitizers", Datum::strings(&setup.sanitizers)),
        ("is_cross", Datum::Bool(toolchains.is_cross())),
    ]);
    let (target, host) =
        (describe_platform(&toolchains.platform), describe_platform(&Platform::host()));
    for (name, datum) in [("config", config), ("target", target), ("host", host)] {
        let value = constant(&datum, builder.frozen_heap());
        builder.set(name, value);
    }
    builder
}

fn constant(datum: &Datum, heap: &FrozenHeap) -> FrozenValue {
    match datum {
        Datum::Bool(it) => heap.alloc(*it),
        Datum::Text(it) => heap.alloc(&**it),
        Datum::List(items) => {
            heap.alloc(items.iter().map(|it| constant(it, heap)).collect::<Vec<_>>())
        }
        Datum::Struct(fields) => {
            heap.alloc(AllocStruct(fields.iter().map(|it| (&*it.0, constant(&it.1, heap)))))
        }
        _ => FrozenValue::new_none(),
    }
}
