//! The letters after an event or a group.

use super::Modifiers;
use crate::error::Refusal;

/// Every letter that perf knows, so that those we lack can be refused by name.
const LETTERS: &str = "ukhIGHpPSDWebR";

impl Modifiers {
    /// Drops `p` and `P`, which the kernel refuses on an event that only counts.
    pub fn clear_precise(&mut self) {
        (self.precise, self.most_precise) = (0, false);
    }

    /// Whether the hardware is asked to name the very instruction.
    pub(crate) fn is_precise(self) -> bool {
        self.precise > 0 || self.most_precise
    }
}

/// Whether `word` reads as modifiers rather than as a name.
pub fn are_letters(word: &str) -> bool {
    word.chars().all(|letter| LETTERS.contains(letter))
}

/// What `letters` ask for. `S` and `W` belong to the group, and are left to it.
pub fn parse(event: &str, letters: &str) -> Result<Modifiers, Refusal> {
    let refuse = |rule: String, fix: &str| Err(Refusal::new(event, rule, fix));
    let known = "use u, k, h, I, G, H, p, P, S, D, W or e; their case matters";
    match letters
        .chars()
        .find(|c| !LETTERS.contains(*c) || "bR".contains(*c))
    {
        Some(c @ ('b' | 'R')) => {
            return refuse(
                format!("perf's modifier {c} is not supported"),
                "leave it out",
            );
        }
        Some(c) => return refuse(format!("{c:?} is not a modifier"), known),
        None => {}
    }
    let Ok(precise @ 0..=3) = u8::try_from(letters.matches('p').count()) else {
        return refuse(
            "precision goes up to ppp".into(),
            "use P for the most that the PMU has",
        );
    };
    let has = |letter| letters.contains(letter);
    // Naming one level, or one side, leaves out the others.
    let left_out = |letter, kind: &str| !has(letter) && kind.chars().any(has);
    Ok(Modifiers {
        exclude_user: left_out('u', "ukh"),
        exclude_kernel: left_out('k', "ukh"),
        exclude_hv: left_out('h', "ukh"),
        exclude_idle: has('I'),
        exclude_host: left_out('H', "GH"),
        exclude_guest: left_out('G', "GH"),
        precise,
        most_precise: has('P'),
        pinned: has('D'),
        exclusive: has('e'),
    })
}
