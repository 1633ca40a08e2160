//! How to leave each function of one binary.

use std::ops::Range;
use std::sync::Arc;

use framehop::aarch64::UnwinderAarch64;
use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Architecture, Object, ObjectSegment};

use crate::symbols::elf::{Elf, addresses, section_bytes};

pub type X86 = UnwinderX86_64<Arc<[u8]>>;
pub type Arm = UnwinderAarch64<Arc<[u8]>>;

/// A binary's call frame information, in the binary's own addresses.
pub struct UnwindTable {
    pub(super) rules: Rules,
    signal_returns: Vec<Range<u64>>,
}

pub enum Rules {
    X86(X86),
    Arm(Arm),
}

impl UnwindTable {
    pub fn load<'a>(elf: &Elf<'a>, debug: Option<&Elf<'a>>) -> Option<Self> {
        let range = |name| elf.section_by_name(name).as_ref().map(addresses);
        let base = elf.segments().map(|segment| segment.address()).min()?;
        // A file whose own code has no `.eh_frame` entries still has the C runtime's few.
        let debug_frame = [Some(elf), debug]
            .into_iter()
            .flatten()
            .find_map(|elf| section_bytes(elf, ".debug_frame"));
        let eh_frame = section_bytes(elf, ".eh_frame").filter(|eh_frame| {
            debug_frame
                .as_ref()
                .is_none_or(|other| eh_frame.len() >= other.len())
        });
        let signal_returns = eh_frame
            .as_deref()
            .zip(range(".eh_frame"))
            .map(|(bytes, at)| signal_returns(bytes, at.start));
        let sections = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame,
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: section_bytes(elf, ".eh_frame_hdr"),
            debug_frame,
            ..ExplicitModuleSectionInfo::default()
        };
        let module = Module::new(String::new(), base..u64::MAX, base, sections);
        let rules = match elf.architecture() {
            Architecture::X86_64 => Rules::X86(with_module(module)),
            Architecture::Aarch64 => Rules::Arm(with_module(module)),
            _ => return None,
        };
        Some(Self {
            rules,
            signal_returns: signal_returns.unwrap_or_default(),
        })
    }

    /// Whether `address` is in code that signal handlers return to.
    pub(super) fn ends_a_signal(&self, address: u64) -> bool {
        self.signal_returns
            .iter()
            .any(|code| code.contains(&address))
    }
}

fn with_module<U: framehop::Unwinder + Default>(module: U::Module) -> U {
    let mut unwinder = U::default();
    unwinder.add_module(module);
    unwinder
}

/// The code that is marked as a signal trampoline. framehop cannot evaluate its rules.
fn signal_returns(eh_frame: &[u8], address: u64) -> Vec<Range<u64>> {
    let section = EhFrame::new(eh_frame, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(address);
    let (mut entries, mut marked, mut found) = (section.entries(&bases), None, Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        match (entry, &marked) {
            (CieOrFde::Cie(cie), _) if cie.is_signal_trampoline() => marked = Some(cie),
            (CieOrFde::Fde(fde), Some(cie)) if fde.cie_offset().0 == cie.offset() => {
                let fde = fde.parse(|_, _, _| Ok(cie.clone()));
                found.extend(fde.map(|fde| fde.initial_address()..fde.end_address()));
            }
            _ => {}
        }
    }
    found
}
