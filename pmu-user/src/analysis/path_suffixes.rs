//! As much of each path as tells it from the others.

use rustc_hash::{FxHashMap, FxHashSet};

/// How many of some paths end in each way.
pub struct PathSuffixes(FxHashMap<Box<str>, usize>);

impl PathSuffixes {
    pub fn new<'a>(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = FxHashMap::default();
        let distinct: FxHashSet<_> = paths.collect();
        for suffix in distinct.into_iter().flat_map(suffixes) {
            *counts.entry(suffix.into()).or_default() += 1;
        }
        Self(counts)
    }

    /// The shortest end of `path` that no other has, or else all of it.
    pub fn short<'a>(&self, path: &'a str) -> &'a str {
        let is_own = |suffix: &&str| self.0.get(*suffix).is_none_or(|&paths| paths == 1);
        suffixes(path).find(is_own).unwrap_or(path)
    }
}

/// The file's name, then with one more folder each time.
fn suffixes(path: &str) -> impl Iterator<Item = &str> {
    const MOST_FOLDERS: usize = 16;
    let starts = path.rmatch_indices('/').map(|(slash, _)| slash + 1);
    (starts.chain([0]).take(MOST_FOLDERS)).map(|start| &path[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files of one name keep the folders that differ, and others keep none.
    #[test]
    fn namesakes_are_told_apart() {
        let paths = [
            "/p/a/mod.rs",
            "/p/b/mod.rs",
            "/q/b/mod.rs",
            "/p/x.c",
            "/p/x.c",
            "mod.rs",
        ];
        let suffixes = PathSuffixes::new(paths.into_iter());
        let expected = [
            "a/mod.rs",
            "p/b/mod.rs",
            "q/b/mod.rs",
            "x.c",
            "x.c",
            "mod.rs",
        ];
        assert_eq!(paths.map(|path| suffixes.short(path)), expected);
    }
}
