//! AMD's instruction-based sampling: raw registers to what they validly say, Zen 1 to 5.

mod access;
mod fetch;
mod op;
mod registers;
mod source;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::fetch::IbsFetch;
pub use self::op::IbsOp;
use self::registers::{Errata, Payload};
use super::mem::data_src::NOT_AVAILABLE;
use super::{Header, Mem, Sample, Weight};
use crate::machine::{CpuId, PmuKind, Vendor};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;
const GIB: u32 = 1 << 30;

/// A decoded IBS sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ibs {
    /// From `ibs_op`.
    Op(IbsOp),
    /// From `ibs_fetch`.
    Fetch(IbsFetch),
}

/// What a sample tells beyond its place and time. It serialises as the keys `mem` and `ibs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decoded {
    /// The memory access, if the sample is of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mem: Option<Mem>,
    /// The IBS registers, if the sample has valid ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ibs: Option<Ibs>,
}

impl Sample {
    /// Decodes the memory access and the IBS registers. `header` is that of the sample's stream.
    pub fn decode(&self, header: &Header) -> Decoded {
        let cpu_id = header.host.cpu_id;
        let ibs = self
            .ibs_kind(header)
            .and_then(|kind| Ibs::decode(&self.raw, kind, cpu_id));
        // The registers win: kernels differ in what they derive, and old ones derive nothing.
        let mem = match ibs {
            Some(Ibs::Op(op)) => op.access.and_then(|access| {
                let perf = access.perf;
                Mem::new(perf.addr, perf.phys_addr, op.weight(), Some(perf.data_src))
            }),
            Some(Ibs::Fetch(_)) => None,
            None => Mem::of(self),
        };
        Decoded { mem, ibs }
    }

    fn ibs_kind(&self, header: &Header) -> Option<PmuKind> {
        let event = header
            .events
            .get(self.event.0)
            .filter(|_| !self.raw.is_empty())?;
        let amd = matches!(
            header.host.cpu_id,
            CpuId::X86 {
                vendor: Vendor::Amd,
                ..
            }
        );
        match event.pmu.as_str() {
            "ibs_op" => Some(PmuKind::IbsOp),
            "ibs_fetch" => Some(PmuKind::IbsFetch),
            // AMD's driver serves precise core events with IBS.
            "cpu" if amd && event.modifiers.is_precise() => Some(PmuKind::IbsOp),
            _ => None,
        }
    }
}

impl Ibs {
    /// `None` if `raw` is cut short or not marked valid, or if `kind` is no IBS PMU.
    pub(crate) fn decode(raw: &[u8], kind: PmuKind, cpu_id: CpuId) -> Option<Self> {
        let (payload, errata) = (Payload::new(raw)?, Errata::of(cpu_id));
        match kind {
            PmuKind::IbsOp => IbsOp::decode(&payload, errata).map(Self::Op),
            PmuKind::IbsFetch => IbsFetch::decode(&payload, errata).map(Self::Fetch),
            _ => None,
        }
    }
}

impl IbsOp {
    fn weight(&self) -> Option<Weight> {
        Some(Weight {
            latency: self.access?.perf.latency?.into(),
            instruction: self.tag_to_retire as u16,
            retire: 0,
        })
    }
}

/// Sets a sample's addresses, weight and data source from its IBS registers, as the kernel would.
pub(crate) fn fill(sample: &mut Sample, kind: PmuKind, cpu_id: CpuId) {
    (sample.addr, sample.phys_addr, sample.weight) = (None, None, None);
    sample.data_src = Some(NOT_AVAILABLE);
    if let Some(Ibs::Op(op)) = Ibs::decode(&sample.raw, kind, cpu_id)
        && let Some(access) = op.access
    {
        (sample.addr, sample.phys_addr) = (access.perf.addr, access.perf.phys_addr);
        (sample.weight, sample.data_src) = (op.weight(), Some(access.perf.data_src));
    }
}
