//! One file with a recording and all that names it: a tar whose members are each packed with zstd.
//!
//! A member is unpacked only when it is needed, and into a file without a name.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::key::Key;

const RECORDING: &str = "perf.data";
const MOST_MEMBERS: usize = 1 << 16;
/// A member may unpack to this much, and to `MOST_GROWTH` times its packed size on top.
const ALLOWANCE: u64 = 16 << 20;
const MOST_GROWTH: u64 = 1024;

/// An archive that is being read.
pub struct Archive {
    file: Arc<File>,
    /// The offset and the packed size, by name.
    members: HashMap<Vec<u8>, (u64, u64)>,
}

impl Archive {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        let (len, mut members) = (file.metadata()?.len(), HashMap::new());
        (&*file).rewind()?;
        let mut tar = tar::Archive::new(&*file);
        for (count, entry) in tar.entries_with_seek()?.raw(true).enumerate() {
            let entry = entry?;
            let (offset, size) = (entry.raw_file_position(), entry.size());
            if count == MOST_MEMBERS {
                return Err(io::Error::other(format!(
                    "the archive has more than {MOST_MEMBERS} members"
                )));
            }
            if offset.saturating_add(size) > len {
                return Err(io::Error::other("the archive is truncated"));
            }
            let name = entry.path_bytes();
            members.insert(
                name.strip_prefix(b"./").unwrap_or(&name).to_vec(),
                (offset, size),
            );
        }
        Ok(Self { file, members })
    }

    pub fn recording(&self) -> io::Result<File> {
        self.unpack(RECORDING)?
            .ok_or_else(|| io::Error::other("it is a tar file that `pmu archive` did not make"))
    }

    pub fn open(&self, key: &Key) -> io::Result<Option<File>> {
        self.unpack(key.as_str())
    }

    fn unpack(&self, name: &str) -> io::Result<Option<File>> {
        let Some(&(offset, size)) = self.members.get(format!("{name}.zst").as_bytes()) else {
            return Ok(None);
        };
        let unpack = || {
            (&*self.file).seek(SeekFrom::Start(offset))?;
            let limit = size.saturating_mul(MOST_GROWTH).saturating_add(ALLOWANCE);
            let mut bytes = zstd::Decoder::new((&*self.file).take(size))?.take(limit);
            let mut file = tempfile::tempfile()?;
            if io::copy(&mut bytes, &mut file)? == limit {
                return Err(io::Error::other(format!(
                    "it grows more than {MOST_GROWTH}-fold"
                )));
            }
            file.rewind()?;
            Ok(Some(file))
        };
        unpack().map_err(|error| io::Error::other(format!("cannot unpack {name}: {error}")))
    }
}

/// An archive that is being made.
pub struct ArchiveWriter(tar::Builder<File>);

impl ArchiveWriter {
    pub fn new(out: File) -> Self {
        Self(tar::Builder::new(out))
    }

    pub fn add(&mut self, key: &Key, file: &File) -> io::Result<()> {
        self.pack(key.as_str(), file)
    }

    pub fn finish(mut self, recording: &File) -> io::Result<()> {
        self.pack(RECORDING, recording)?;
        self.0.into_inner().map(drop)
    }

    fn pack(&mut self, name: &str, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        let mut packer = zstd::Encoder::new(tempfile::tempfile()?, 0)?;
        packer.include_checksum(true)?;
        let len = io::copy(&mut file, &mut packer)?;
        let mut packed = packer.finish()?;
        // A file of little but zeros would pass the reader's limit, so a skippable frame pads it.
        let least = len.saturating_sub(ALLOWANCE - 1).div_ceil(MOST_GROWTH);
        if let Some(lack) = least.checked_sub(packed.stream_position()?) {
            let head = [0x184d_2a50, lack as u32].map(u32::to_le_bytes);
            io::copy(
                &mut head.as_flattened().chain(io::repeat(0).take(lack)),
                &mut packed,
            )?;
        }
        let mut header = tar::Header::new_ustar();
        header.set_size(packed.stream_position()?);
        header.set_mode(0o600);
        packed.rewind()?;
        self.0
            .append_data(&mut header, format!("{name}.zst"), packed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The writer never makes what the reader refuses, though zeros pack 30,000-fold.
    #[test]
    fn a_file_of_zeros_comes_back() {
        let (zeros, out) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        zeros.set_len(2 * ALLOWANCE).unwrap();
        let writer = ArchiveWriter::new(out.try_clone().unwrap());
        writer.finish(&zeros).unwrap();
        let back = Archive::new(Arc::new(out)).unwrap().recording().unwrap();
        assert_eq!(back.metadata().unwrap().len(), 2 * ALLOWANCE);
    }
}
