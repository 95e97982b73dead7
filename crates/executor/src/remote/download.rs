//! A result from the server: downloaded and checked first, and put in place afterwards.

use super::RemoteCall;
use crate::Task;
use hone_base::{Mapping, path, publish_link, temporary_beside};
use hone_remote::{Blob, DeferredOutput, Download, RemoteError, RemoteOutput, Upload};
use hone_store::{Content, NewFile, Output, Store};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct DownloadedOutputs {
    /// Each with the file that it has been downloaded to, if it has been.
    outputs: Vec<(RemoteOutput, Option<PathBuf>)>,
}

impl DownloadedOutputs {
    /// The caller has checked the outputs' paths. If it `defers`, the first output is left on the
    /// server, which `has_just_made` it or is asked whether it still has it.
    pub fn fetch(
        call: &RemoteCall<'_>,
        task: &Task,
        outputs: Vec<RemoteOutput>,
        defers: bool,
        has_just_made: bool,
    ) -> Result<Self, RemoteError> {
        let is_file = |output: &RemoteOutput| output.blob().is_some() && output.size > 0;
        if task.declared().is_some()
            && !(outputs.len() == task.files.outputs.len() && outputs.iter().all(is_file))
        {
            return Err(RemoteError::Unfit("it left no output on a worker".into()));
        }
        let first = task.files.outputs.first().map_or(&b"download"[..], |it| it);
        let (mut wanted, mut kept) = (Vec::new(), Vec::new());
        let plan = |output: RemoteOutput| match output.blob() {
            Some((blob, _)) if defers && output.path == first => {
                kept.push(blob);
                (output, None)
            }
            Some((blob, mode)) => {
                let to = temporary_beside(path::from_bytes(first));
                wanted.push(Download { blob, to: to.clone(), mode });
                (output, Some(to))
            }
            None => (output, None),
        };
        let downloaded = Self { outputs: outputs.into_iter().map(plan).collect() };
        if !has_just_made {
            call.cluster.remote.keep(&kept, call.cancel)?;
        }
        call.cluster.remote.fetch(&wanted, call.cancel).map(|()| downloaded)
    }

    pub fn outputs(&self) -> Vec<Output> {
        let output = |(it, _): &(RemoteOutput, _)| Output::new(it.path.clone(), it.content.clone());
        self.outputs.iter().map(output).collect()
    }

    /// What `judge` says of the bytes of an output that has been downloaded.
    pub fn inspect(&self, output: &Output, judge: &dyn Fn(&[u8]) -> bool) -> io::Result<bool> {
        match self.outputs.iter().find(|(own, _)| own.path == output.path) {
            Some((_, Some(file))) => Ok(judge(&Mapping::whole(&fs::File::open(file)?)?)),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.outputs.iter().all(|(output, file)| file.is_some() || output.blob().is_none())
    }

    /// Nothing is written through a link that is one of the `declared` outputs, or inside one.
    pub fn materialize(&self, declared: &[Vec<u8>]) -> io::Result<()> {
        for (output, download) in &self.outputs {
            let file = path::from_bytes(&output.path);
            let is_ours =
                |it: &&Path| declared.iter().any(|out| it.starts_with(path::from_bytes(out)));
            if file.ancestors().skip(1).take_while(is_ours).any(Path::is_symlink) {
                return Err(io::Error::other(format!("{} is behind a link", file.display())));
            }
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            match (&output.content, &output.inline, download) {
                (Content::File(..), _, Some(download)) => fs::rename(download, file)?,
                (&Content::File(digest, mode), Some(bytes), _)
                    if Blob::of(bytes).digest == digest =>
                {
                    let mut new_file = NewFile::with_mode(file, mode)?;
                    new_file.write_all(bytes)?;
                    new_file.close_as(mode).commit()?
                }
                (Content::File(..), Some(_), _) => return Err(io::ErrorKind::InvalidData.into()),
                (&Content::File(digest, _), None, None) => {
                    DeferredOutput(Blob { digest, size: output.size }).put(file)?
                }
                (Content::Directory, ..) => fs::create_dir_all(file)?,
                (Content::Link(target), ..) => publish_link(file, path::from_bytes(target))?,
                (Content::Removed, ..) => hone_base::remove_entry(file)?,
            }
        }
        Ok(())
    }
}

impl Drop for DownloadedOutputs {
    fn drop(&mut self) {
        self.outputs.iter().flat_map(|(_, file)| file).for_each(|file| drop(fs::remove_file(file)));
    }
}

/// Outputs that are in place, as they are shared, and the files to upload for them.
pub fn describe_outputs(
    outputs: &[Output],
    depfile: &[u8],
) -> io::Result<(Vec<RemoteOutput>, Vec<Upload>)> {
    let (mut described, mut files) = (Vec::new(), Vec::new());
    for Output { path: name, content, .. } in outputs {
        let (file, content) = (path::from_bytes(name), content.clone());
        let mut output = RemoteOutput { path: name.clone(), content, size: 0, inline: None };
        if let Content::File(..) = output.content {
            let stayed = || DeferredOutput::at(file).map(|DeferredOutput(blob)| blob.size);
            output.size = fs::metadata(file).map(|it| it.len()).or_else(|it| stayed().ok_or(it))?;
            output.inline = (name == depfile).then(|| fs::read(file)).transpose()?;
        }
        files.extend(output.blob().map(|(blob, _)| (blob, file.to_owned())));
        described.push(output);
    }
    Ok((described, files))
}

/// As [`describe_outputs`], for outputs that are in the store.
pub fn describe_stored(store: &Store, outputs: &[Output]) -> (Vec<RemoteOutput>, Vec<Upload>) {
    let (mut described, mut files) = (Vec::new(), Vec::new());
    for kept in outputs {
        let (blob, inline) = (store.blob_of(kept), kept.inline().map(Vec::from));
        let size = match (&blob, &inline) {
            (Some(blob), _) => blob.metadata().map_or(0, |it| it.len()),
            (_, inline) => inline.as_ref().map_or(0, |it| it.len() as u64),
        };
        let output =
            RemoteOutput { path: kept.path.clone(), content: kept.content.clone(), size, inline };
        files.extend(output.blob().map(|it| it.0).zip(blob));
        described.push(output);
    }
    (described, files)
}
