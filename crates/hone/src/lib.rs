//! The program `hone`: its arguments and its commands.

mod arguments;
mod commands;
mod help;
mod ninja_description;
mod services;
mod testing;

pub use commands::main as hone;
