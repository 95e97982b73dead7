//! A result from the server: downloaded and checked first, and put in place afterwards.

use super::Trip;
use hone_exec::remote::{Blob, Download, Fault, Placeholder, Product, Upload};
use hone_graph::{Mapping, path, publish, temporary_beside};
use hone_store::{Content, Output};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub struct Delivery {
    /// Each with the file that it has been downloaded to, if it has been.
    parcels: Vec<(Product, Option<PathBuf>)>,
}

impl Delivery {
    /// The caller has checked the products' paths. The one at `stays` is left on the server, which
    /// `has_just_made` it or is asked whether it still has it.
    pub fn fetch(
        trip: &Trip<'_>,
        products: Vec<Product>,
        beside: &Path,
        (stays, has_just_made): (Option<&[u8]>, bool),
    ) -> Result<Self, Fault> {
        let (mut wanted, mut kept) = (Vec::new(), Vec::new());
        let parcel = |product: Product| match product.blob() {
            Some((blob, _)) if stays == Some(&product.path) => {
                kept.push(blob);
                (product, None)
            }
            Some((blob, mode)) => {
                let to = temporary_beside(beside);
                wanted.push(Download { blob, to: to.clone(), mode });
                (product, Some(to))
            }
            None => (product, None),
        };
        let delivery = Self { parcels: products.into_iter().map(parcel).collect() };
        if !has_just_made {
            trip.cluster.remote.keep(&kept, trip.cancel)?;
        }
        trip.cluster.remote.fetch(&wanted, trip.cancel).map(|()| delivery)
    }

    pub fn outputs(&self) -> Vec<Output> {
        let output = |(it, _): &(Product, _)| Output::new(it.path.clone(), it.content.clone());
        self.parcels.iter().map(output).collect()
    }

    /// What `judge` says of the bytes of an output that has been downloaded.
    pub fn inspect(&self, output: &Output, judge: &dyn Fn(&[u8]) -> bool) -> io::Result<bool> {
        match self.parcels.iter().find(|(product, _)| product.path == output.path) {
            Some((_, Some(file))) => Ok(judge(&Mapping::whole(&fs::File::open(file)?)?)),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.parcels.iter().all(|(product, file)| file.is_some() || product.blob().is_none())
    }

    /// Nothing is written through a link that is one of the `declared` outputs, or inside one.
    pub fn commit(&self, declared: &[Vec<u8>]) -> io::Result<()> {
        for (product, download) in &self.parcels {
            let file = path::from_bytes(&product.path);
            let is_ours =
                |it: &&Path| declared.iter().any(|out| it.starts_with(path::from_bytes(out)));
            if file.ancestors().skip(1).take_while(is_ours).any(Path::is_symlink) {
                return Err(io::Error::other(format!("{} is behind a link", file.display())));
            }
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            match (&product.content, &product.inline, download) {
                (Content::File(..), _, Some(download)) => fs::rename(download, file)?,
                (Content::File(digest, _), Some(bytes), _) if Blob::of(bytes).digest == *digest => {
                    publish(file, bytes)?
                }
                (Content::File(..), Some(_), _) => return Err(io::ErrorKind::InvalidData.into()),
                (&Content::File(digest, _), None, None) => {
                    Placeholder(Blob { digest, size: product.size }).put(file)?
                }
                (Content::Directory, ..) => fs::create_dir_all(file)?,
                (Content::Link(target), ..) => {
                    let temporary = temporary_beside(file);
                    std::os::unix::fs::symlink(path::from_bytes(target), &temporary)?;
                    fs::rename(temporary, file)?
                }
                (Content::Removed, ..) if file.symlink_metadata().is_ok() => fs::remove_file(file)?,
                (Content::Removed, ..) => {}
            }
        }
        Ok(())
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.parcels.iter().flat_map(|(_, file)| file).for_each(|file| drop(fs::remove_file(file)));
    }
}

/// Outputs that are in place, as they are shared, and the files to upload for them.
pub fn describe_products(
    outputs: &[Output],
    depfile: &[u8],
) -> io::Result<(Vec<Product>, Vec<Upload>)> {
    let (mut products, mut files) = (Vec::new(), Vec::new());
    for Output { path: name, content, .. } in outputs {
        let (file, content) = (path::from_bytes(name), content.clone());
        let mut product = Product { path: name.clone(), content, size: 0, inline: None };
        if let Content::File(..) = product.content {
            let stayed = || Placeholder::at(file).map(|Placeholder(blob)| blob.size);
            product.size =
                fs::metadata(file).map(|it| it.len()).or_else(|it| stayed().ok_or(it))?;
            product.inline = (name == depfile).then(|| fs::read(file)).transpose()?;
        }
        files.extend(product.blob().map(|(blob, _)| (blob, file.to_owned())));
        products.push(product);
    }
    Ok((products, files))
}
