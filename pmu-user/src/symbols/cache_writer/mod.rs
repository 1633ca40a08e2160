//! Keeps what names a recording's samples in the cache, so that a rebuild or an exit cannot take it.

mod copier;
mod jit_poller;
mod observer;

pub use observer::CacheWriter;
