//! The build ids of files, of the running kernel and of its modules.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, NativeEndian, ReadCache};

/// Opens a path that someone else chose. It never opens or waits for a FIFO or a device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    // Files of /proc are regular too, and some block. They show a size of 0.
    let check = |metadata: fs::Metadata| match metadata.is_file() && metadata.len() > 0 {
        true => Ok(()),
        false => Err(io::Error::other("it is empty or not a regular file")),
    };
    check(fs::metadata(path)?)?;
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
}

/// The build id of the ELF file at `path`.
pub fn of_path(path: &Path) -> Option<Vec<u8>> {
    of_file(&open_regular(path).ok()?)
}

/// The build id of an ELF file. Only its headers and notes are read.
pub fn of_file(file: &File) -> Option<Vec<u8>> {
    let data = ReadCache::new(file);
    in_elf::<FileHeader64<Endianness>>(&data).or_else(|| in_elf::<FileHeader32<Endianness>>(&data))
}

fn in_elf<Elf: FileHeader>(data: &ReadCache<&File>) -> Option<Vec<u8>> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    // A debug file's segments may be stale, and a packed binary may have no sections.
    let sections = header
        .section_headers(endian, data)
        .unwrap_or_default()
        .iter();
    let segments = header
        .program_headers(endian, data)
        .unwrap_or_default()
        .iter();
    sections
        .map(|section| section.notes(endian, data))
        .chain(segments.map(|segment| segment.notes(endian, data)))
        .find_map(|notes| among(notes.ok()??, endian))
}

/// The build id of the running kernel.
pub fn of_kernel() -> Option<Vec<u8>> {
    in_notes(&fs::read("/sys/kernel/notes").ok()?)
}

/// The build id of a loaded module.
pub fn of_module(name: &str) -> Option<Vec<u8>> {
    in_notes(&fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).ok()?)
}

fn in_notes(notes: &[u8]) -> Option<Vec<u8>> {
    let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, notes);
    among(notes.ok()?, NativeEndian)
}

fn among<Elf: FileHeader>(notes: NoteIterator<Elf>, endian: Elf::Endian) -> Option<Vec<u8>> {
    notes
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc().to_vec())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, FileType, Mode, mknodat};

    use super::*;

    /// A FIFO without a writer is turned away at once.
    #[test]
    fn a_fifo_is_not_opened() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fifo");
        mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
        assert!(open_regular(&path).is_err());
    }

    /// The id is found behind notes of other owners.
    #[test]
    fn the_id_is_found_among_notes() {
        let note = |owner: &[u8; 4], body: &[u8; 4]| {
            [
                &4u32.to_ne_bytes()[..],
                &4u32.to_ne_bytes(),
                &3u32.to_ne_bytes(),
                owner,
                body,
            ]
            .concat()
        };
        let notes = [note(b"Xen\0", b"nope"), note(b"GNU\0", b"this")].concat();
        assert_eq!(in_notes(&notes).unwrap(), b"this");
    }
}
