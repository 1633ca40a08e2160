//! A tagged op.

use serde::Serialize;

use super::access::Access;
use super::registers::{Errata, OpCtl, OpData, OpData2, OpData3, Payload};
use crate::record::Address;

/// What IBS saw of one op. What is not valid is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IbsOp {
    /// The instruction's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rip: Option<Address>,
    /// Cycles from its tagging to its retirement.
    pub tag_to_retire: u32,
    /// Cycles from its completion to its retirement.
    pub completion_to_retire: u32,
    /// Whether it came from microcode.
    pub microcode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<Branch>,
    #[serde(flatten)]
    pub(crate) access: Option<Access>,
    pub(crate) max_count: u32,
    pub(crate) count: u32,
    pub(crate) counts_ops: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) l3_miss_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) latency_threshold: Option<u32>,
    pub(crate) ctl: Address,
    pub(crate) data: Address,
    pub(crate) data2: Address,
    pub(crate) data3: Address,
}

/// A branch that retired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Branch {
    pub taken: bool,
    pub mispredicted: bool,
    #[serde(rename = "return")]
    pub is_return: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Address>,
}

impl IbsOp {
    pub(super) fn decode(payload: &Payload, errata: Errata) -> Option<Self> {
        let caps = payload.caps;
        let ctl = OpCtl(payload.register(0)?);
        let rip = Address(payload.register(1)?);
        let data = OpData(payload.register(2)?);
        let data2 = OpData2(payload.register(3)?);
        let data3 = OpData3(payload.register(4)?);
        let addresses = [payload.register(5)?, payload.register(6)?].map(Address);
        let target = payload.register(7).filter(|_| caps.branch_target());
        ctl.valid().then(|| Self {
            rip: (!(caps.rip_check() && data.rip_invalid())).then_some(rip),
            tag_to_retire: data.tag_to_retire(),
            completion_to_retire: data.completion_to_retire(),
            microcode: data.microcode(),
            fused: caps.fused_branch().then_some(data.fused()),
            branch: data.branch().then_some(Branch {
                taken: data.taken(),
                mispredicted: data.mispredicted(),
                is_return: data.is_return(),
                target: target.filter(|&target| target != 0).map(Address),
            }),
            access: Access::decode(data2, data3, addresses, caps, errata),
            max_count: ctl.max_count(),
            count: ctl.count(),
            counts_ops: ctl.counts_ops(),
            l3_miss_only: caps.zen4().then_some(ctl.l3_miss_only()),
            latency_threshold: (caps.latency_filter() && ctl.latency_filter())
                .then_some((ctl.latency_threshold() + 1) * 128),
            ctl: Address(ctl.0),
            data: Address(data.0),
            data2: Address(data2.0),
            data3: Address(data3.0),
        })
    }
}
