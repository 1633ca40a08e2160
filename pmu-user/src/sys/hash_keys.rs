//! The keys of a BPF hash map that programs change meanwhile.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd};

use aya::maps::MapInfo;
use zerocopy::{FromBytes, IntoBytes};

use super::checked;

const MAP_DELETE_ELEM: i32 = 3;
const MAP_LOOKUP_BATCH: i32 = 24;
const BATCH: usize = 1024;

/// A hash map that is not per-CPU, with keys of the size of `K`.
pub struct HashKeys<'a, K> {
    map: BorrowedFd<'a>,
    value_size: usize,
    key: PhantomData<K>,
}

impl<'a, K: FromBytes + IntoBytes + Copy> HashKeys<'a, K> {
    pub fn of(map: BorrowedFd<'a>) -> io::Result<Self> {
        let data = aya::maps::MapData::from_fd(map.try_clone_to_owned()?);
        let info: MapInfo = (data.and_then(|data| data.info())).map_err(io::Error::other)?;
        let is_hash = matches!(info.map_type(), Ok(aya::maps::MapType::Hash));
        if !is_hash || info.key_size() as usize != size_of::<K>() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(Self {
            map,
            value_size: info.value_size() as usize,
            key: PhantomData,
        })
    }

    /// Goes by buckets. A walk from key to key starts again whenever its key is deleted.
    pub fn all(&self) -> io::Result<Vec<K>> {
        let (mut keys, mut values) = (
            [K::new_zeroed(); BATCH],
            vec![0_u8; BATCH * self.value_size],
        );
        let (mut all, mut bucket) = (Vec::new(), 0_u32);
        loop {
            let position = &raw mut bucket as u64;
            let mut attr = [
                position,
                position,
                keys.as_mut_ptr() as u64,
                values.as_mut_ptr() as u64,
                BATCH as u64 | (self.map.as_raw_fd() as u64) << 32,
            ];
            // SAFETY: the kernel writes to `attr`, to `bucket`, and at most `BATCH` keys and values.
            let done = checked(unsafe {
                let size = size_of_val(&attr);
                libc::syscall(libc::SYS_bpf, MAP_LOOKUP_BATCH, &raw mut attr, size)
            } as i32);
            let is_last = match done {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                done => done.is_err(),
            };
            all.extend(keys.iter().take(attr[4] as u32 as usize));
            if is_last {
                return Ok(all);
            }
        }
    }

    /// It may be gone already.
    pub fn delete(&self, key: &K) {
        let attr = [self.map.as_raw_fd() as u64, std::ptr::from_ref(key) as u64];
        // SAFETY: the kernel reads `attr`, and a key of the size that `of` has checked.
        unsafe {
            libc::syscall(
                libc::SYS_bpf,
                MAP_DELETE_ELEM,
                &raw const attr,
                size_of_val(&attr),
            )
        };
    }
}
