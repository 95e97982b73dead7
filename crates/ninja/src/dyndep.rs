//! Dyndep files: inputs and outputs that are known only once a scanner has run.

use crate::lexer::{Lexer, Parsed, Piece, Token};
use crate::numbers::major_and_minor;
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::path;
use hone_graph::{ActionId, FileId, Graph};
use std::path::Path;

pub struct Amendment {
    pub action: ActionId,
    pub outputs: Vec<FileId>,
    pub inputs: Vec<FileId>,
    pub restat: bool,
}

/// Adds the files that the text names to `graph`, but changes no action.
pub fn parse(file: &[u8], text: &[u8], graph: &mut Graph) -> Parsed<Vec<Amendment>> {
    // Its paths start where the command that has written it runs.
    let writer = graph.find(file).and_then(|it| graph.producer(it));
    let directory = &writer.and_then(|it| graph.action(it).directory()).unwrap_or_default();
    const NO_VERSION: &str = "expected 'ninja_dyndep_version = ...'";
    let lexer = &mut Lexer::new(file, text);
    let (mut amendments, mut mentioned, mut has_version) = (Vec::new(), HashSet::default(), false);
    loop {
        match lexer.token() {
            Token::Newline => {}
            Token::Build | Token::End if !has_version => return lexer.error(NO_VERSION),
            Token::End => return Ok(amendments),
            Token::Build => amendments.push(statement(lexer, directory, graph, &mut mentioned)?),
            Token::Name if !has_version => {
                lexer.unread();
                let mut value = Vec::new();
                if lexer.binding(&mut value)? != b"ninja_dyndep_version" {
                    return lexer.error(NO_VERSION);
                }
                if major_and_minor(&literal(&value)) != (1, 0) {
                    return lexer.error(format!(
                        "unsupported 'ninja_dyndep_version = {}'",
                        literal(&value).as_bstr()
                    ));
                }
                has_version = true;
            }
            token => return lexer.unexpected(token),
        }
    }
}

fn statement(
    lexer: &mut Lexer<'_>,
    directory: &Path,
    graph: &mut Graph,
    mentioned: &mut HashSet<ActionId>,
) -> Parsed<Amendment> {
    let Some(output) = next_path(lexer, directory)? else { return lexer.error("expected path") };
    let Some(action) = graph.find(&output).and_then(|file| graph.producer(file)) else {
        return lexer.error(format!("no build statement exists for '{}'", output.as_bstr()));
    };
    if !mentioned.insert(action) {
        return lexer.error(format!("multiple statements for '{}'", output.as_bstr()));
    }
    let outputs = implicit_files(lexer, directory, graph, "outputs")?;
    lexer.expect(Token::Colon)?;
    const RULE: &str = "build command name 'dyndep'";
    if lexer.name(RULE)? != b"dyndep" {
        return lexer.error(format!("expected {RULE}"));
    }
    let inputs = implicit_files(lexer, directory, graph, "inputs")?;
    if lexer.take(Token::DoublePipe) {
        return lexer.error("order-only inputs not supported");
    }
    lexer.expect(Token::Newline)?;
    let mut restat = Vec::new();
    if lexer.take(Token::Indent) && lexer.binding(&mut restat)? != b"restat" {
        return lexer.error("binding is not 'restat'");
    }
    Ok(Amendment { action, outputs, inputs, restat: !literal(&restat).is_empty() })
}

fn implicit_files(
    lexer: &mut Lexer<'_>,
    directory: &Path,
    graph: &mut Graph,
    what: &str,
) -> Parsed<Vec<FileId>> {
    if lexer.path(&mut Vec::new())? {
        return lexer.error(format!("explicit {what} not supported"));
    }
    let mut files = Vec::new();
    if lexer.take(Token::Pipe) {
        while let Some(path) = next_path(lexer, directory)? {
            files.push(graph.file(&path));
        }
    }
    Ok(files)
}

fn next_path(lexer: &mut Lexer<'_>, directory: &Path) -> Parsed<Option<Vec<u8>>> {
    let mut pieces = Vec::new();
    if !lexer.path(&mut pieces)? {
        return Ok(None);
    }
    let path =
        path::canonical(path::to_bytes(&directory.join(path::from_bytes(&literal(&pieces)))));
    if path.is_empty() { lexer.error("empty path") } else { Ok(Some(path)) }
}

/// A dyndep file has no variables, so each is empty.
fn literal(pieces: &[Piece<'_>]) -> Vec<u8> {
    bstr::concat(
        pieces
            .iter()
            .filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None }),
    )
}
