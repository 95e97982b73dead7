//! Downloads deferred outputs, which were left on the server, once something here needs them.

use crate::Executor;
use hone_base::{Stamp, lock, temporary_beside};
use hone_remote::{DeferredOutput, Download};
use hone_store::Mode;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

/// Passes over files that are there. If some cannot be had, all the deferred outputs are removed, so
/// that their actions are out of date, and it returns `false`.
pub fn materialize_deferred(executor: &Executor, files: &[PathBuf]) -> bool {
    if !files.iter().any(|file| DeferredOutput::at(file).is_some()) {
        return true;
    }
    let mut downloaded = executor.cluster.as_ref().map(|cluster| lock(&cluster.downloaded));
    let (files, wanted): (Vec<_>, Vec<_>) = files
        .iter()
        .filter_map(|file| {
            let DeferredOutput(blob) = DeferredOutput::at(file)?;
            Some((file, Download { blob, to: temporary_beside(file), mode: Mode::Plain }))
        })
        .unzip();
    let fetched = executor.cluster.as_ref().map(|it| it.remote.fetch(&wanted, &executor.stopping));
    let replace = |(file, download): (&&PathBuf, &Download)| -> io::Result<()> {
        // The file keeps the placeholder's date, so that actions judged by dates see no change.
        File::open(&download.to)?.set_modified(file.symlink_metadata()?.modified()?)?;
        fs::rename(&download.to, file)?;
        let arrival = (download.blob.digest, Stamp::of(file)?.changed);
        downloaded.iter_mut().for_each(|all| _ = all.insert(arrival));
        Ok(())
    };
    let is_done =
        fetched == Some(Ok(())) && files.iter().zip(&wanted).try_for_each(replace).is_ok();
    if !is_done {
        wanted.iter().for_each(|download| drop(fs::remove_file(&download.to)));
        let lost = files.into_iter().filter(|file| DeferredOutput::at(file).is_some());
        lost.for_each(|file| drop(fs::remove_file(file)));
    }
    is_done
}
