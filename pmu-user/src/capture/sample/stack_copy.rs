//! Has the kernel copy the user stack, for the samplers whose stacks BPF cannot unwind.
//!
//! The kernel takes room in the ring for all that was asked for, however little of it is in use.
//! An event such as a page fault comes in bursts, which would overflow any ring at that size. So it
//! takes a short copy, and a second event takes the long one to a ring that may overflow.

use perf_event_open_sys::bindings::perf_event_attr;
use pmu_common::ring::MAX_USER_STACK;

use super::sampler::{OverflowContext, SampleWriter, Sampler, ring_attr};
use crate::capture::events::{GroupSpec, Member, Role};
use crate::event::Rate;
use crate::plan::sample::{SampleType, USER_REGISTERS};

/// Enough to leave the innermost functions, which often keep no frame pointer.
const SHORT_COPY: u32 = 128;
/// A ring holds this many copies at least, which last 8 ms at the default rate.
const COPIES_IN_A_RING: usize = 32;

fn copy(attr: &mut perf_event_attr, bytes: u32) {
    attr.sample_type |= (SampleType::REGS_USER | SampleType::STACK_USER).bits();
    (attr.sample_regs_user, attr.sample_stack_user) = (USER_REGISTERS, bytes);
}

/// Adds the copies to the samplers' attrs, and the second events to their groups.
pub fn ask(groups: &mut [GroupSpec], samplers: &mut [Sampler]) {
    for group in groups {
        let mut seconds = Vec::new();
        for member in &mut group.members {
            let Role::Sampler(index) = member.role else {
                continue;
            };
            let sampler = &mut samplers[index.0];
            if sampler.writer != SampleWriter::KernelRing || !sampler.info.fields.unwound {
                continue;
            }
            let mut bytes = MAX_USER_STACK;
            if let (OverflowContext::Task, Some(Rate::Period(period))) =
                (sampler.context, sampler.info.rate)
            {
                let (event, role) = (member.event.clone(), Role::StackCopy);
                let mut attr = ring_attr(&event);
                attr.sample_period = period;
                attr.set_pinned(0);
                attr.set_exclusive(0);
                copy(&mut attr, std::mem::replace(&mut bytes, SHORT_COPY));
                seconds.push(Member { event, attr, role });
            }
            copy(&mut member.attr, bytes);
            copy(&mut sampler.attr, bytes);
        }
        group.members.extend(seconds);
    }
}

/// Shortens those copies to what rings of `ring_bytes` can take.
pub fn fit(groups: &mut [GroupSpec], ring_bytes: usize) {
    let most = u32::try_from(ring_bytes / COPIES_IN_A_RING).unwrap_or(u32::MAX);
    for Member { attr, .. } in groups.iter_mut().flat_map(|group| &mut group.members) {
        attr.sample_stack_user = attr.sample_stack_user.min(most);
    }
}
