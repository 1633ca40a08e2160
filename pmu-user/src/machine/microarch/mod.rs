//! What each microarchitecture's PMU has, and which events may use what.

mod cores;
mod facts;
mod find;
mod uncore;

pub(crate) use facts::{Constraints, Family, Microarch};
pub(crate) use uncore::BoxCounters;
