//! Whether two objects have the same functions and data, in whatever order, and whatever their debug information.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::{
    Architecture, File, Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget,
    SectionIndex, Symbol, SymbolKind,
};

/// A function or a variable: its name with its linkage, its bytes, and for each relocation its offset, type and target.
type Definition = (Vec<u8>, Vec<u8>, Vec<(u64, String, Vec<u8>, i64)>);

pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    one == other || definitions(one).is_some_and(|it| Some(it) == definitions(other))
}

fn definitions(bytes: &[u8]) -> Option<Vec<Definition>> {
    let file = File::parse(bytes).ok()?;
    let mut by_section: HashMap<SectionIndex, Vec<Symbol<'_, '_>>> = HashMap::default();
    for symbol in file.symbols().filter(|it| it.size() > 0 && is_named(it)) {
        by_section
            .entry(symbol.section_index().unwrap_or(SectionIndex(0)))
            .or_default()
            .push(symbol);
    }
    let mut all = Vec::new();
    for (index, symbols) in &by_section {
        let section = file.section_by_index(*index).ok();
        let mut relocations: Vec<_> = section.iter().flat_map(ObjectSection::relocations).collect();
        relocations.sort_by_key(|it| it.0);
        let data = section.map_or(Some(&[][..]), |it| it.data().ok())?;
        for symbol in symbols {
            let (start, end) = (symbol.address(), symbol.address() + symbol.size());
            let own = &relocations[relocations.partition_point(|it| it.0 < start)
                ..relocations.partition_point(|it| it.0 < end)];
            let describe = |(offset, relocation): &(u64, Relocation)| {
                let (target, addend) = target(&file, &by_section, relocation)?;
                Some((offset - start, format!("{:?}", relocation.flags()), target, addend))
            };
            // A variable that starts as zeros has only a size.
            let content = data
                .get(start as usize..end as usize)
                .map_or(symbol.size().to_le_bytes().into(), Vec::from);
            let linkage = format!(" {:?}", symbol.flags());
            all.push((
                [name(symbol)?, linkage.into()].concat(),
                content,
                own.iter().map(describe).collect::<Option<_>>()?,
            ));
        }
    }
    for section in
        file.sections().filter(|it| it.name().is_ok_and(|it| it.starts_with(".init_array")))
    {
        let describe = |(offset, relocation)| {
            let (target, addend) = target(&file, &by_section, &relocation)?;
            Some((offset, String::new(), target, addend))
        };
        all.push((
            section.name_bytes().ok()?.into(),
            Vec::new(),
            section.relocations().map(describe).collect::<Option<_>>()?,
        ));
    }
    all.sort();
    Some(all)
}

/// What a relocation points to: a symbol and an offset in it, or a literal.
fn target(
    file: &File<'_>,
    by_section: &HashMap<SectionIndex, Vec<Symbol<'_, '_>>>,
    relocation: &Relocation,
) -> Option<(Vec<u8>, i64)> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return Some((Vec::new(), relocation.addend()));
    };
    let symbol = file.symbol_by_index(index).ok()?;
    if is_named(&symbol) {
        return Some((name(&symbol)?, relocation.addend()));
    }
    // On x86, an address is relative to the end of its four bytes.
    let is_relative = matches!(
        relocation.kind(),
        object::RelocationKind::Relative | object::RelocationKind::PltRelative
    );
    let bias = if is_relative && file.architecture() == Architecture::X86_64 { 4 } else { 0 };
    let offset = symbol.address().checked_add_signed(relocation.addend() + bias).unwrap_or(0);
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let mut around = by_section.get(&section.index()).into_iter().flatten();
    if let Some(found) =
        around.find(|it| (it.address()..it.address() + it.size()).contains(&offset))
    {
        return Some((name(found)?, (offset - found.address()) as i64));
    }
    let rest = section.data().ok()?.get(offset as usize..).unwrap_or_default();
    let size_after = |start: &str| {
        section.name().ok()?.strip_prefix(start)?.split('.').next()?.parse::<usize>().ok()
    };
    let unit = size_after(".rodata.str").unwrap_or(1).max(1);
    let text_len =
        || rest.chunks(unit).take_while(|it| it.iter().any(|byte| *byte != 0)).count() * unit;
    let len = size_after(".rodata.cst").unwrap_or_else(text_len);
    Some((rest.get(..len).unwrap_or(rest).into(), 0))
}

fn is_named(symbol: &Symbol<'_, '_>) -> bool {
    symbol.kind() != SymbolKind::Section
        && symbol.name_bytes().is_ok_and(|it| !it.is_empty() && !it.starts_with(b".L"))
}

/// Compilers number the local symbols that they make, in the order in which they do.
fn name(symbol: &Symbol<'_, '_>) -> Option<Vec<u8>> {
    let name = symbol.name_bytes().ok()?;
    let is_numbered = symbol.is_local() && (name.contains(&b'.') || !name.starts_with(b"_Z"));
    Some(
        if is_numbered { name.trim_end_with(|it| it.is_ascii_digit() || it == '.') } else { name }
            .into(),
    )
}
