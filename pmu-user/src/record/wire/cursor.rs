//! Reads fields off the front of untrusted bytes.

/// Bytes that do not hold what their layout or their own counts promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is too short for its fields")]
pub struct Malformed;

/// The bytes that are still unread. Numbers are in this machine's order.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, len: u64) -> Result<&'a [u8], Malformed> {
        let len = usize::try_from(len).map_err(|_| Malformed)?;
        self.0.split_off(..len).ok_or(Malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_ne_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_ne_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_ne_bytes)
    }

    /// A word that is there only if `present`.
    #[inline]
    pub fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Malformed> {
        present.then(|| self.u64()).transpose()
    }

    /// `count` words.
    #[inline]
    pub fn words(
        &mut self,
        count: u64,
    ) -> Result<impl ExactSizeIterator<Item = u64> + Clone + use<'a>, Malformed> {
        let (words, _) = self.bytes(count.saturating_mul(8))?.as_chunks();
        Ok(words.iter().map(|word| u64::from_ne_bytes(*word)))
    }

    /// The bytes before the next NUL, or all if there is none. The NUL is read too.
    pub fn until_nul(&mut self) -> &'a [u8] {
        let mut parts = self.0.splitn(2, |&byte| byte == 0);
        let text = parts.next().unwrap_or_default();
        self.0 = parts.next().unwrap_or_default();
        text
    }
}
