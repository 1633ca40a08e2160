//! The checks and their outcomes. They serialize as `pmu doctor --json`.

use std::fmt;

use serde::Serialize;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// It works, with a loss that the fix removes.
    Limited,
    /// The machine lacks it, or this user may not use it.
    Missing,
    /// It gave a wrong answer.
    Failed,
}

/// One check and its outcome.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub status: Outcome,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn new(name: &str, status: Outcome, detail: impl fmt::Display) -> Self {
        Self {
            name: name.to_owned(),
            status,
            detail: detail.to_string(),
            fix: None,
        }
    }

    pub fn ok(name: &str, detail: impl fmt::Display) -> Self {
        Self::new(name, Outcome::Ok, detail)
    }

    pub fn limited(name: &str, detail: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self {
            fix: Some(fix.to_string()),
            ..Self::new(name, Outcome::Limited, detail)
        }
    }

    pub fn missing(name: &str, detail: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self {
            status: Outcome::Missing,
            ..Self::limited(name, detail, fix)
        }
    }
}

/// The findings on one topic.
#[derive(Debug, Serialize)]
pub struct Section {
    pub title: &'static str,
    pub checks: Vec<Finding>,
}

/// Everything that was found.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub sections: Vec<Section>,
    /// The outcome of a self-test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
}
