//! Turns the object and the depfile of an earlier compile into those of this one.

use super::Compile;
use bstr::ByteSlice;
use hone_base::path;
use hone_graph::{Edit, Text};
use md5::{Digest, Md5};
use object::{CompressionFormat, Object, ObjectSection};

pub fn adapt(
    outputs: Vec<Text>,
    (earlier, now): (&Compile<'_>, &Compile<'_>),
    edits: &[Edit],
    is_gcc: bool,
) -> Option<Vec<Text>> {
    let (objects, mut depfiles): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|it| it.bytes.starts_with(b"\x7fELF"));
    let [mut object] = <[Text; 1]>::try_from(objects).ok()?;
    (depfiles.len() == usize::from(now.has_output_flag("-MD -MMD"))).then_some(())?;
    if !is_gcc && !edits.is_empty() {
        renew_checksums(&mut object.bytes, edits)?;
    }
    if !now.has_outputs_of(earlier) {
        object.path = path::tidy(now.output("-o")?).into();
        for depfile in &mut depfiles {
            let [old, new] = [earlier, now]
                .map(|it| it.output(if it.has_output_flag("-MT -MQ") { "-MT -MQ" } else { "-o" }));
            depfile.bytes = retarget(&depfile.bytes, (old?, new?), is_gcc)?;
            depfile.path = path::tidy(now.output("-MF")?).into();
        }
    }
    Some([object].into_iter().chain(depfiles).collect())
}

/// Clang's line table has the MD5 of each file, and nothing else in an object follows from those.
fn renew_checksums(object: &mut [u8], edits: &[Edit]) -> Option<()> {
    let file = object::File::parse(&*object).ok()?;
    let mut tables = Vec::new();
    for section in file.sections().filter(|it| it.name().is_ok_and(|it| it.ends_with("debug_line")))
    {
        let range = section
            .compressed_file_range()
            .ok()
            .filter(|it| it.format == CompressionFormat::None)?;
        tables.push(range.offset as usize..(range.offset + range.compressed_size) as usize);
    }
    for (table, edit) in tables.iter().flat_map(|table| edits.iter().map(move |it| (table, it))) {
        let table = object.get_mut(table.clone())?;
        let places: Vec<_> = table.find_iter(&Md5::digest(&edit.old)[..]).collect();
        places
            .into_iter()
            .for_each(|at| table[at..at + 16].copy_from_slice(&Md5::digest(&edit.new)));
    }
    Some(())
}

/// Where a depfile's lines break depends on its target.
fn retarget(depfile: &[u8], (old, new): (&[u8], &[u8]), is_gcc: bool) -> Option<Vec<u8>> {
    let end = depfile.find_iter("\n").find(|&at| !depfile[..at].ends_with(b"\\"))?;
    let (rule, rest) = depfile.split_at(end);
    let words = rule.strip_prefix(old)?.strip_prefix(b":")?.replace("\\\n", "");
    let write = |target: &[u8]| {
        let (mut text, mut column) = ([target, b":"].concat(), target.len() + 1);
        for word in words.split_str(" ").filter(|it| !it.is_empty()) {
            if column + word.len() > 72 {
                text.extend_from_slice(if is_gcc { b" \\\n" } else { b" \\\n " });
                column = if is_gcc { 0 } else { 2 };
            }
            text.extend([b" ", word].concat());
            column += word.len() + 1;
        }
        text
    };
    let is_plain = !words.iter().any(|it| b"$\\".contains(it))
        && !new.iter().any(|it| b" $#\\".contains(it))
        && !new.starts_with(b"./");
    match is_plain.then(|| write(old) == rule)? {
        true => Some([&write(new)[..], rest].concat()),
        // A precompiled compile's has one header on each line, whatever its target.
        false => rule
            .split_str(" \\\n ")
            .skip(1)
            .is_sorted()
            .then(|| [new, &depfile[old.len()..]].concat()),
    }
}
