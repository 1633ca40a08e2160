//! The fields of the kernel's `perf_mem_data_src`, each already shifted into place.

pub const OP_NA: u64 = 0x01;
pub const OP_LOAD: u64 = 0x02;
pub const OP_STORE: u64 = 0x04;
pub const OP_PREFETCH: u64 = 0x08;
pub const OP_EXEC: u64 = 0x10;

// The older way to name a level: a set of bits.
pub const LVL_NA: u64 = 1 << 5;
pub const LVL_HIT: u64 = 1 << 6;
pub const LVL_MISS: u64 = 1 << 7;
pub const LVL_L1: u64 = 1 << 8;
pub const LVL_LFB: u64 = 1 << 9;
pub const LVL_L2: u64 = 1 << 10;
pub const LVL_L3: u64 = 1 << 11;
pub const LVL_LOCAL_RAM: u64 = 1 << 12;
pub const LVL_REMOTE_RAM_1: u64 = 1 << 13;
pub const LVL_REMOTE_RAM_2: u64 = 1 << 14;
pub const LVL_REMOTE_CACHE_1: u64 = 1 << 15;
pub const LVL_REMOTE_CACHE_2: u64 = 1 << 16;
pub const LVL_IO: u64 = 1 << 17;
pub const LVL_UNCACHED: u64 = 1 << 18;

pub const SNOOP_NA: u64 = 1 << 19;
pub const SNOOP_NONE: u64 = 1 << 20;
pub const SNOOP_HIT: u64 = 1 << 21;
pub const SNOOP_MISS: u64 = 1 << 22;
pub const SNOOP_HITM: u64 = 1 << 23;
pub const SNOOP_FORWARD: u64 = 1 << 38;
pub const SNOOP_PEER: u64 = 1 << 39;

pub const LOCK_NA: u64 = 1 << 24;
pub const LOCKED: u64 = 1 << 25;

pub const TLB_NA: u64 = 1 << 26;
pub const TLB_HIT: u64 = 1 << 27;
pub const TLB_MISS: u64 = 1 << 28;
pub const TLB_L1: u64 = 1 << 29;
pub const TLB_L2: u64 = 1 << 30;

// The newer way: a number, with a remote bit and a distance.
pub const NUM: u64 = 0xf << 33;
pub const NUM_L1: u64 = 0x1 << 33;
pub const NUM_L2: u64 = 0x2 << 33;
pub const NUM_L3: u64 = 0x3 << 33;
pub const NUM_L4: u64 = 0x4 << 33;
pub const NUM_L2_MISS_BUFFER: u64 = 0x5 << 33;
pub const NUM_MEMORY_SIDE_CACHE: u64 = 0x6 << 33;
pub const NUM_L0: u64 = 0x7 << 33;
pub const NUM_UNCACHED: u64 = 0x8 << 33;
pub const NUM_CXL: u64 = 0x9 << 33;
pub const NUM_IO: u64 = 0xa << 33;
pub const NUM_ANY_CACHE: u64 = 0xb << 33;
pub const NUM_LFB: u64 = 0xc << 33;
pub const NUM_RAM: u64 = 0xd << 33;
pub const NUM_PMEM: u64 = 0xe << 33;
pub const NUM_NA: u64 = NUM;

pub const REMOTE: u64 = 1 << 37;
pub const HOPS: u64 = 7 << 43;
pub const HOPS_SAME_NODE: u64 = 1 << 43;
pub const HOPS_OTHER_NODE: u64 = 2 << 43;

/// What the kernel writes for a sample that is no memory access.
pub const NOT_AVAILABLE: u64 = OP_NA | LVL_NA | SNOOP_NA | LOCK_NA | TLB_NA | NUM_NA;
