//! Fingerprints the definitions of a module that has been read.

use super::graph::{Draft, Fingerprints, NodeId, fingerprint};
use super::reader::{Global, Reader};
use super::table::{Export, Exports};
use crate::bitcode::codes::{
    ALIAS_RECORD as ALIAS, FUNCTION_RECORD as FUNCTION, VARIABLE_RECORD as VARIABLE,
};
use foldhash::{HashMap, HashSet};

pub fn fingerprint_all(mut reader: Reader<'_>) -> Option<Exports> {
    let (mut exports, mut variables, mut roots) =
        (Exports::default(), HashMap::default(), Vec::new());
    for number in 0..reader.globals.len() {
        if let Some(mut definition) = definition(&reader, number)? {
            roots.push((number, reader.graph.add(&mut definition)));
        }
        let (global, node) = (&reader.globals[number], reader.values[number]?);
        if global.code == VARIABLE {
            variables.insert(node, global.id);
            exports.variables.push(global.id);
        }
        // Like a constant, a body is looked through for the variables that it mentions.
        reader.constants.extend(global.body);
    }
    let shared = reader.graph.add(&mut reader.shared);
    let is_reached = reader.graph.targets()?;
    for number in 0..reader.globals.len() {
        if is_reached[reader.values[number]? as usize] {
            reader.declaration(number as u64)?;
        }
    }
    let mut prints = Fingerprints::new(&reader.graph)?;
    let mut merged =
        reader.merging.load(&reader.graph, &mut prints, &reader.metadata, &mut exports);
    merged.push(prints.of(shared));
    exports.shared = fingerprint(merged.as_flattened());

    exports.variables_in_metadata = mentioned(&reader, &reader.values_in_metadata, &variables);
    let places = reader.assembly_places.iter().map(|&node| prints.of(node));
    exports.assembly_places =
        places.map(|print| u64::from_le_bytes(print.as_chunks().0[0])).collect();
    for (number, root) in roots {
        let global = &reader.globals[number];
        let copied = if global.code == ALIAS { global.content as usize } else { number };
        let start = exports.mentions.len();
        exports.mentions.extend(mentioned(&reader, reader.graph.edges(root), &variables));
        let merged_names = reader.merging.reached(&reader.graph, &mut prints, root, &mut exports);
        exports.definitions.push(Export {
            merged_names,
            id: global.id,
            place: number as u32,
            fingerprint: prints.of(root),
            mentions: start..exports.mentions.len(),
            assembly_places: reader.globals[copied].assembly_places.clone(),
        });
    }
    exports.definitions.sort_unstable_by_key(|export| export.id);
    let mut pairs = exports.definitions.windows(2);
    pairs.all(|pair| pair[0].id != pair[1].id).then_some(exports)
}

/// What importing a global copies. `Some(None)` for one that cannot be imported.
fn definition(reader: &Reader<'_>, number: usize) -> Option<Option<Draft>> {
    let (Global { code, content, extras, body, .. }, mut draft) =
        (&reader.globals[number], Draft::default());
    if *code == FUNCTION && body.is_none() {
        return Some(None);
    }
    reader.value(&mut draft, number as u64)?;
    match (*code, body) {
        (VARIABLE, _) if *content != 0 => reader.value(&mut draft, content - 1)?,
        (FUNCTION, &Some(body)) => {
            draft.edge(body);
            for &operand in extras {
                draft.word((operand != 0).into());
                operand.checked_sub(1).map_or(Some(()), |value| reader.value(&mut draft, value))?;
            }
        }
        // An alias is imported as a copy of its function.
        (ALIAS, _) => {
            let target = *content as usize;
            if reader.globals.get(target).is_none_or(|global| global.code != FUNCTION) {
                return Some(None);
            }
            let Some(mut copy) = definition(reader, target)? else { return Some(None) };
            reader.value(&mut copy, number as u64)?;
            return Some(Some(copy));
        }
        _ => return Some(None),
    }
    Some(Some(draft))
}

/// The ids of the variables that are among `nodes`, or that the constants among them hold.
fn mentioned(reader: &Reader<'_>, nodes: &[NodeId], variables: &HashMap<NodeId, u64>) -> Vec<u64> {
    if variables.is_empty() {
        return Vec::new();
    }
    let (mut pending, mut seen, mut found) = (nodes.to_vec(), HashSet::default(), Vec::new());
    while let Some(node) = pending.pop() {
        if reader.constants.contains(&node) && seen.insert(node) {
            pending.extend(reader.graph.edges(node));
        } else if let Some(&id) = variables.get(&node).filter(|_| seen.insert(node)) {
            found.push(id);
        }
    }
    found
}
