//! What the user is told while the work goes on. What stops the work is an [`Error`](crate::Error).

use std::fmt;

/// Something that bears on a result. It prints as `subject: cause; fix`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What it bears on.
    pub kind: DiagnosticKind,
    /// The event, file or process, unless it is about the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// What happened, and why.
    pub cause: String,
    /// What to do about it, if anything can be done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// What a [`Diagnostic`] bears on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiagnosticKind {
    /// An event, a metric or a rate is not quite what was asked for, or is left out.
    Event,
    /// Missing rights or a resource limit narrow the run.
    Rights,
    /// Events share counters, or get none.
    Scheduling,
    /// Part of the target is not watched: a thread, a process or a CPU.
    Target,
    /// The BPF programs are not in use, or have something to say.
    Bpf,
    /// The kernel slowed the sampling down.
    Throttling,
    /// Samples, records or counter values are missing.
    Loss,
    /// Code or data has no name.
    Symbols,
    /// Stacks do not reach their first frame.
    Stacks,
    /// A file is damaged, or holds something that is passed over.
    File,
}

impl Diagnostic {
    pub(crate) fn new(kind: DiagnosticKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            subject: None,
            cause: cause.into(),
            fix: None,
        }
    }

    #[must_use]
    pub(crate) fn about(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    #[must_use]
    pub(crate) fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.subject {
            write!(f, "{subject}: ")?;
        }
        f.write_str(&self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "; {fix}"))
    }
}
