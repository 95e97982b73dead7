//! The kinds of action that C and C++ tools do.

use hone_graph::Kind;

pub const COMPILE: Kind = Kind("compile");
pub const ARCHIVE: Kind = Kind("archive");
pub const LINK: Kind = Kind("link");
