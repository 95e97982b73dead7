use super::*;
use std::fs;

fn open(path: &Path) -> (Graph, Journal) {
    let mut graph = Graph::default();
    let journal = Journal::open(path, &mut graph, true).unwrap();
    (graph, journal)
}

fn record((graph, journal): &mut (Graph, Journal), output: &str, hash: u64) {
    let (output, header) =
        (graph.file(output.as_bytes()), graph.file(format!("{output}.h").as_bytes()));
    let run = Run { command_hash: hash, time: 1, ..Run::default() };
    journal.record_run(graph, &[output], run, &[header]).unwrap();
}

fn hashes<const N: usize>(path: &Path, outputs: [&str; N]) -> [Option<u64>; N] {
    let (graph, journal) = open(path);
    outputs.map(|name| {
        let output = graph.find(name.as_bytes())?;
        let run = journal.run(output)?;
        assert_eq!(graph.path(journal.discovered(output)[0]), format!("{name}.h").as_bytes());
        Some(run.command_hash)
    })
}

#[test]
fn a_cut_loses_only_the_torn_record_and_later_ones_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    record(&mut open(&path), "a", 1);
    let first = fs::read(&path).unwrap().len();
    record(&mut open(&path), "b", 2);
    let whole = fs::read(&path).unwrap();
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        record(&mut open(&path), "c", 3);
        let expected = [(len >= first).then_some(1), None, Some(3)];
        assert_eq!(hashes(&path, ["a", "b", "c"]), expected, "{len}");
    }
}

#[test]
fn two_writers_can_take_turns_and_compaction_loses_neither() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    let (mut outer, mut inner) = (open(&path), open(&path));
    record(&mut outer, "a", 1);
    record(&mut inner, "b", 2);
    record(&mut outer, "c", 3);
    record(&mut inner, "a", 4);
    outer.1.compact(&outer.0, |_| true).unwrap();
    assert_eq!(hashes(&path, ["a", "b", "c"]), [Some(4), Some(2), Some(3)]);
}

#[test]
fn compaction_keeps_the_latest_word_on_what_is_wanted() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    let mut opened = open(&path);
    record(&mut opened, "gone", 0);
    (0..1000).for_each(|hash| record(&mut opened, "a", hash));
    let (graph, journal) = opened;
    assert!(journal.is_worth_compacting());
    journal.compact(&graph, |file| graph.path(file) != b"gone").unwrap();
    assert!(fs::metadata(&path).unwrap().len() < 200);
    assert_eq!(hashes(&path, ["a", "gone"]), [Some(999), None]);
}
