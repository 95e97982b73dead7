//! For each ThinLTO link, the code that it generated, and the imports that caused that.

use crate::record::Recorded;
use foldhash::HashMap;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Default, Serialize)]
pub struct Link {
    output: String,
    /// Of its stages and its own command together.
    ms: u64,
    /// How many modules it had an object for already.
    unchanged: u32,
    /// How many it took from a cache.
    restored: u32,
    /// The actions that generated code.
    generated: Vec<usize>,
    imports: Vec<Import>,
}

/// A changed module that caused code generation for its unchanged importers.
#[derive(Serialize)]
struct Import {
    from: String,
    ms: u64,
    importers: Vec<String>,
}

/// The costliest first.
pub fn gather(actions: &[Recorded<'_>]) -> Vec<Link> {
    let mut links: HashMap<&str, Link> = HashMap::default();
    for (place, action) in actions.iter().enumerate() {
        let own = action.unchanged_modules.map(|_| &action.output);
        let Some(output) = action.parent.as_ref().or(own) else { continue };
        let link = links.entry(output).or_default();
        link.ms += action.ms;
        link.unchanged = action.unchanged_modules.unwrap_or(link.unchanged);
        match action.module {
            Some(_) if action.result.ends_with("restored") => link.restored += 1,
            Some(_) => link.generated.push(place),
            None => {}
        }
    }
    // Drop the links that were not staged after all, which have no modules.
    links.retain(|_, link| link.unchanged > 0 || link.restored > 0 || !link.generated.is_empty());
    let complete = |(output, mut link): (&str, Link)| {
        link.generated.sort_by_key(|&place| Reverse(actions[place].ms));
        let imports = imports(link.generated.iter().map(|&place| &actions[place]));
        Link { output: output.to_owned(), imports, ..link }
    };
    let mut links: Vec<_> = links.into_iter().map(complete).collect();
    links.sort_by_cached_key(|link| (Reverse(link.ms), link.output.clone()));
    links
}

fn imports<'a>(generated: impl Iterator<Item = &'a Recorded<'a>>) -> Vec<Import> {
    let mut imports: HashMap<&str, Import> = HashMap::default();
    for action in generated {
        for from in &action.imports {
            let new = || Import { from: from.to_string(), ms: 0, importers: Vec::new() };
            let import = imports.entry(from).or_insert_with(new);
            import.ms += action.ms;
            import.importers.extend(action.module.as_deref().map(str::to_owned));
        }
    }
    let mut imports: Vec<_> = imports.into_values().collect();
    imports.sort_by_cached_key(|import| (Reverse(import.ms), import.from.clone()));
    imports
}
