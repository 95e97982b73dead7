#![allow(clippy::unwrap_used, reason = "a failure anywhere in a test is the test's")]

use super::*;
use proptest::prelude::*;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use tar::EntryType::{Directory, Fifo, Link, Regular, Symlink};

/// The text is a file's content, or a link's target.
type Entry<'a> = (EntryType, &'a str, &'a str);

fn tar_of(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (mut header, content) =
            (tar::Header::new_old(), if kind == Regular { text } else { "" });
        // The library's own setters refuse the names that are wanted here.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if kind != Regular {
            header.as_old_mut().linkname[..text.len()].copy_from_slice(text.as_bytes());
        }
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o6555);
        header.set_mtime(1234);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(name: &str, content: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    writer.write_all(content).unwrap();
    writer.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Checks that nothing beside the folder has changed.
fn unpacked(archive: &[u8]) -> (tempfile::TempDir, Result<PathBuf>) {
    let root = tempfile::tempdir().unwrap();
    let yard = root.path().join("x/y");
    fs::create_dir_all(&yard).unwrap();
    fs::write(yard.join("a"), archive).unwrap();
    let result = unpack(&yard.join("a"), &yard.join("folder"), Some(1 << 20), &Default::default());
    let counts = yard.ancestors().take(3).map(|it| it.read_dir().unwrap().count());
    assert_eq!(counts.collect::<Vec<_>>(), [2, 1, 1]);
    assert_eq!(fs::read(yard.join("a")).unwrap(), archive);
    (root, result)
}

#[track_caller]
fn refused(archive: &[u8], reason: &str) {
    let message = format!("{:#}", unpacked(archive).1.unwrap_err());
    assert!(message.contains(reason), "{message}");
}

#[test]
fn keeps_dates_links_and_the_right_to_run_and_drops_the_top_directory() {
    let (_root, top) = unpacked(&gzip(&tar_of(&[
        (Directory, "./", ""),
        (Regular, "./._p", "from macOS"),
        (Symlink, "./p/d/soft", "../café 1"),
        (Regular, "./p/café 1", "text"),
        (Link, "./p/hard", "./p/café 1"),
    ])));
    let top = top.unwrap();
    assert_eq!(["d/soft", "hard"].map(|it| fs::read(top.join(it)).unwrap()), [b"text"; 2]);
    let metadata = top.join("café 1").metadata().unwrap();
    assert_eq!(metadata.permissions().mode() & 0o7700, 0o700);
    assert_eq!(
        metadata.modified().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs(),
        1234
    );
}

#[test]
fn reads_every_frame_of_zstd_and_a_zip() {
    let tar = tar_of(&[(Regular, "a", "1"), (Regular, "b", "2")]);
    let skipped = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let frames = [
        zstd::encode_all(&tar[..1024], 1).unwrap(),
        skipped,
        zstd::encode_all(&tar[1024..], 1).unwrap(),
    ];
    for archive in [frames.concat(), zip_of("top/b", b"2")] {
        let (_root, top) = unpacked(&archive);
        assert_eq!(fs::read(top.unwrap().join("b")).unwrap(), b"2");
    }
}

#[test]
fn nothing_leaves_the_folder() {
    let file = (Regular, "f", "");
    for entries in [
        &[(Regular, "../a", "x")][..],
        &[(Regular, "p/../../a", "x")],
        &[(Link, "l", "../a")],
        &[(Symlink, "l", ".."), (Regular, "l/a", "x")],
        &[file, (Symlink, "l", "/")],
        &[file, (Symlink, "d/up", ".."), (Symlink, "l", "d/up/..")],
        &[(Regular, "top/f", ""), (Symlink, "top/l", "../b")],
    ] {
        refused(&tar_of(entries), "outside the archive's folder");
    }
    refused(&zip_of("../a", b"x"), "outside the archive's folder");
    refused(&tar_of(&[(Fifo, "pipe", "")]), "a device or a pipe");
}

#[test]
fn nothing_grows_past_the_limit() {
    let large = "0".repeat(2 << 20);
    refused(&gzip(&tar_of(&[(Regular, "a", &large)])), "more than 1 MiB");
    refused(&zip_of("a", large.as_bytes()), "more than 1 MiB");
    let names: Vec<_> = (0..600).map(|it| it.to_string()).collect();
    let empty: Vec<_> = names.iter().map(|it| (Regular, &it[..], "")).collect();
    refused(&gzip(&tar_of(&empty)), "more than 1 MiB");
    let mut long_name = tar::Builder::new(Vec::new());
    long_name.append_data(&mut tar::Header::new_gnu(), &large, io::empty()).unwrap();
    refused(&gzip(&long_name.into_inner().unwrap()), "more than 1 MiB");
}

#[test]
fn what_is_cut_short_or_no_archive_is_refused() {
    refused(&tar_of(&[(Regular, "a", &"x".repeat(900))])[..1000], "cut short");
    refused("<html>".repeat(200).as_bytes(), "it is no zip file");
    refused(b"", "it is no zip file");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_mix_of_names_and_links_reaches_outside(
        entries in prop::collection::vec(
            (prop::sample::select(vec![Regular, Directory, Symlink, Symlink, Link]), "[ab](/[ab]){0,2}", r"(a|b|\.|\.\.)(/(a|b|\.\.)){0,2}"),
            1..5,
        )
    ) {
        let entries: Vec<_> = entries.iter().map(|it| (it.0, &it.1[..], &it.2[..])).collect();
        let (root, top) = unpacked(&tar_of(&entries));
        let directory = root.path().canonicalize().unwrap().join("x/y/folder");
        for (_, name, _) in entries.iter().filter(|_| top.is_ok()) {
            prop_assert!(directory.join(name).canonicalize().ok().is_none_or(|it| it.starts_with(&directory)));
        }
    }
}
