//! The kinds of stage that a link has.

use hone_graph::Kind;

pub const DRIVER: Kind = Kind("lto-driver");
pub const UNPACK: Kind = Kind("lto-unpack");
pub const MERGE: Kind = Kind("lto-merge");
pub const INDEX: Kind = Kind("lto-index");
pub const PLAN: Kind = Kind("lto-plan");
pub const IMPORT: Kind = Kind("lto-import");
pub const CODEGEN: Kind = Kind("lto-codegen");
pub const GATHER: Kind = Kind("lto-gather");
pub const LINK: Kind = Kind("lto-link");
