//! What this process may do, and the commands that would let it do more.

use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, perf_event_attr};

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::event::{Event, Modifiers};
use crate::machine::{PmuKind, kernel_setting};
use crate::sys::{PerfEvent, PidArg};

/// The way to get `capabilities`, as the end of a sentence.
pub fn grant(capabilities: &str) -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "pmu".into());
    // Above 2, Debian's kernels refuse every event to all but CAP_SYS_ADMIN.
    let first = match kernel_setting("perf_event_paranoid") {
        Some(3..) => "sudo sysctl kernel.perf_event_paranoid=2 && ",
        _ => "",
    };
    format!(
        "run pmu with sudo, or once: {first}sudo setcap {capabilities}+ep {}",
        program.display()
    )
}

/// The way to get the right to load BPF programs.
pub fn grant_bpf() -> String {
    grant("cap_bpf,cap_perfmon")
}

/// Asks the kernel, since capabilities in a container may not mean what they say.
pub fn may_watch_kernel() -> bool {
    let mut clock = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        ..perf_event_attr::default()
    };
    clock.set_disabled(1);
    // A CPU that no machine has: the rights are checked first, and nothing gets opened.
    let refusal = PerfEvent::open(
        &clock,
        PidArg::Thread(0),
        Some(i32::MAX.cast_unsigned()),
        None,
    );
    !refusal.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Without the right to watch the kernel, narrows the events that name no privilege level to
/// user code, as perf does. Their names show it, and so does the result.
pub fn narrow_to_user<'a>(events: impl IntoIterator<Item = &'a mut Event>) -> Option<Diagnostic> {
    if may_watch_kernel() {
        return None;
    }
    let mut narrowed = false;
    for event in events {
        let Modifiers {
            exclude_user,
            exclude_kernel,
            ..
        } = event.modifiers;
        if !exclude_user
            && !exclude_kernel
            && matches!(event.pmu.kind, PmuKind::Core | PmuKind::Software)
        {
            event.modifiers.exclude_kernel = true;
            event.modifiers.exclude_hv = true;
            event.add_modifier_to_name('u');
            narrowed = true;
        }
    }
    let fix = "for the kernel too: sudo sysctl kernel.perf_event_paranoid=1";
    narrowed.then(|| Diagnostic::new(DiagnosticKind::Rights, "only user code is watched").fix(fix))
}
