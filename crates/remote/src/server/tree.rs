//! The Merkle tree of an action's inputs. Actions share most of their directories, and one that
//! has been seen is not hashed again. One that has been sent is not even encoded, nor walked for uploads.

use super::upload::Source;
use crate::wire::{self, api};
use crate::{Blob, Input, InputFile};
use foldhash::HashMap;
use hone_base::lock;
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

/// By a fingerprint of their entries: the directory's blob, and whether all under it has been sent.
#[derive(Default)]
pub struct Trees(Mutex<HashMap<u128, (Blob, bool)>>);

#[derive(Default)]
pub struct Tree {
    /// What the server may lack.
    pub blobs: Vec<(Blob, Source)>,
    directories: Vec<u128>,
}

#[derive(Default)]
struct Directory<'a> {
    files: BTreeMap<&'a str, &'a InputFile>,
    directories: BTreeMap<&'a str, Directory<'a>>,
}

impl Trees {
    /// Returns the root's blob too. If it `doubts`, the tree has every blob, sent or not.
    pub fn build<'a>(&self, inputs: impl Iterator<Item = &'a Input>, doubts: bool) -> (Blob, Tree) {
        let (mut root, mut tree) = (Directory::default(), Tree::default());
        for Input { path, file } in inputs {
            let mut parts = path.split('/');
            let last = file.as_ref().and_then(|file| Some((parts.next_back()?, file)));
            let directory =
                parts.fold(&mut root, |it, part| it.directories.entry(part).or_default());
            directory.files.extend(last);
        }
        (self.add(&root, doubts, &mut tree), tree)
    }

    pub fn note_sent(&self, tree: &Tree) {
        let mut known = lock(&self.0);
        tree.directories
            .iter()
            .for_each(|it| _ = known.entry(*it).and_modify(|entry| entry.1 = true));
    }

    fn add(&self, directory: &Directory<'_>, doubts: bool, tree: &mut Tree) -> Blob {
        let inner = directory.directories.iter();
        let inner: Vec<_> = inner.map(|(&name, it)| (name, self.add(it, doubts, tree))).collect();
        let files = || {
            directory.files.iter().filter(|(name, _)| !directory.directories.contains_key(*name))
        };
        let mut fingerprint = Xxh3Default::new();
        let entries = files().map(|(&name, file)| (name, file.blob, u8::from(file.is_executable)));
        for (name, blob, kind) in entries.chain(inner.iter().map(|&(name, blob)| (name, blob, 2))) {
            [name.as_bytes(), &[0, kind], &blob.digest.0]
                .into_iter()
                .for_each(|it| fingerprint.update(it));
        }
        let fingerprint = fingerprint.digest128();
        let known = lock(&self.0).get(&fingerprint).copied();
        if let (Some((blob, true)), false) = (known, doubts) {
            return blob;
        }
        let file_node = |(&name, file): (&&str, &&InputFile)| api::FileNode {
            name: name.into(),
            digest: Some(wire::digest(file.blob)),
            is_executable: file.is_executable,
            node_properties: None,
        };
        let node = |(name, blob): (&str, Blob)| api::DirectoryNode {
            name: name.into(),
            digest: Some(wire::digest(blob)),
        };
        let (files_in, directories) =
            (files().map(file_node).collect(), inner.into_iter().map(node).collect());
        let bytes =
            api::Directory { files: files_in, directories, ..Default::default() }.encode_to_vec();
        let blob = known.map_or_else(|| Blob::of(&bytes), |(blob, _)| blob);
        lock(&self.0).entry(fingerprint).or_insert((blob, false));
        let source = |file: &InputFile| file.source.clone().map_or(Source::Nowhere, Source::File);
        tree.blobs.extend(files().map(|(_, file)| (file.blob, source(file))));
        tree.blobs.push((blob, Source::Bytes(bytes.into())));
        tree.directories.push(fingerprint);
        blob
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn inputs(files: &BTreeMap<String, u8>) -> Vec<Input> {
        let file = |byte: u8| InputFile {
            blob: Blob::of(&[byte]),
            is_executable: byte == 0,
            source: None,
        };
        let input =
            |(path, &byte): (&String, _)| Input { path: path.clone(), file: Some(file(byte)) };
        files.iter().map(input).collect()
    }

    /// The files under `root`, as a server with these blobs would find them.
    fn read(
        server: &HashMap<Blob, Source>,
        root: Blob,
        prefix: &str,
        files: &mut BTreeMap<String, Blob>,
    ) {
        let Source::Bytes(bytes) = &server[&root] else { panic!("{prefix} is no directory") };
        assert_eq!(Blob::of(bytes), root);
        let directory = api::Directory::decode(&bytes[..]).unwrap();
        assert!(directory.files.is_sorted_by_key(|it| &it.name));
        assert!(directory.directories.is_sorted_by_key(|it| &it.name));
        for file in directory.files {
            let blob = wire::blob(file.digest.as_ref()).unwrap();
            assert!(server.contains_key(&blob));
            files.insert(format!("{prefix}{}", file.name), blob);
        }
        for inner in directory.directories {
            let blob = wire::blob(inner.digest.as_ref()).unwrap();
            read(server, blob, &format!("{prefix}{}/", inner.name), files);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn what_is_sent_for_a_series_of_actions_is_enough_to_rebuild_each(
            actions in prop::collection::vec(prop::collection::btree_map("([ab]/|a-b/){0,3}[x-z]", 0..3u8, 1..12), 1..6),
        ) {
            let (trees, mut server) = (Trees::default(), HashMap::default());
            for files in actions {
                let (root, tree) = trees.build(inputs(&files).iter().rev(), false);
                server.extend(tree.blobs.iter().cloned());
                trees.note_sent(&tree);
                let mut found = BTreeMap::new();
                read(&server, root, "", &mut found);
                prop_assert_eq!(found, files.iter().map(|(path, &it)| (path.clone(), Blob::of(&[it]))).collect());
                let (again, tree) = trees.build(inputs(&files).iter(), false);
                prop_assert!(again == root && tree.blobs.is_empty());
            }
        }
    }
}
