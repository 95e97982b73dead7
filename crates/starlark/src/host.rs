//! Parsing and running Starlark within limits.

use crate::Failure;
use crate::nesting::check_nesting;
use starlark::codemap::{CodeMap, Pos, Span};
use starlark::eval::Evaluator;
use starlark::syntax::{AstModule, Dialect};
use std::cell::Cell;
use std::io;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};

/// Parsing, freezing and printing recurse as deep as the code or value is nested. Only the stack
/// that is used is paid for. The second size is for systems that refuse the first.
const STACKS: [usize; 2] = [2 << 30, 64 << 20];

thread_local!(static IS_DEEP: Cell<bool> = const { Cell::new(false) });

pub struct Limits {
    /// A step is a call, or a turn of a loop.
    pub steps: u64,
    pub calls: usize,
    pub heap_bytes: Option<usize>,
}

impl Limits {
    pub fn apply(&self, eval: &mut Evaluator<'_, '_, '_>) -> anyhow::Result<()> {
        // A collection would come only between top-level statements, and gain little.
        eval.disable_gc();
        eval.set_max_tick_count(self.steps)?;
        self.heap_bytes.map_or(Ok(()), |bytes| eval.set_max_heap_size(bytes))?;
        eval.set_max_callstack_size(self.calls)
    }
}

pub fn parse(name: &str, code: String, enable_load: bool) -> Result<AstModule, Failure> {
    if !name.starts_with(crate::PRELUDE_DIRECTORY)
        && let Err((offset, message)) = check_nesting(&code)
    {
        let span = Span::new(Pos::new(offset as u32), Pos::new(offset as u32));
        return Err(Failure::new(message, Some(CodeMap::new(name.into(), code).file_span(span))));
    }
    let dialect = Dialect {
        enable_f_strings: true,
        enable_positional_only_arguments: true,
        enable_load,
        ..Dialect::Extended
    };
    AstModule::parse(name, code, &dialect).map_err(|error| Failure::of(&error))
}

/// Starts a thread that has the stack that Starlark needs.
pub fn spawn_deep(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    deep_thread().spawn(|| {
        IS_DEEP.set(true);
        work()
    })
}

/// Does `work` on such a thread, unless this is one.
pub fn with_deep_stack<R: Send>(work: impl FnOnce() -> R + Send) -> io::Result<R> {
    if IS_DEEP.get() {
        return Ok(work());
    }
    thread::scope(|scope| {
        let thread = deep_thread().spawn_scoped(scope, || {
            IS_DEEP.set(true);
            work()
        })?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn deep_thread() -> thread::Builder {
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        let is_granted = thread::Builder::new()
            .stack_size(STACKS[0])
            .spawn(|| ())
            .is_ok_and(|it| it.join().is_ok());
        STACKS[usize::from(!is_granted)]
    });
    thread::Builder::new().stack_size(*SIZE)
}
