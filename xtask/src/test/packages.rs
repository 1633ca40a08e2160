//! Whether the packages hold a working pmu and all that goes with it.

use std::fs;

use anyhow::{Result, ensure};

use crate::dist;
use crate::programs::Programs;
use crate::shell::{Finish, as_root, command};

const COMPANIONS: [&str; 4] = [
    "lib/systemd/system/pmu.service",
    "share/bash-completion/completions/pmu",
    "share/doc/pmu/LICENSE-MIT",
    "share/man/man1/pmu-record.1.gz",
];

pub fn check(programs: &Programs) -> Result<()> {
    let work = tempfile::tempdir()?;
    let [tarball, deb] = dist::package(programs.path("pmu")?, work.path())?;
    let (usr, local) = (work.path().join("usr"), work.path().join("local"));
    command("dpkg-deb", "-x").arg(deb).arg(work.path()).run()?;
    fs::create_dir(&local)?;
    command("tar", "--strip-components=1 -xf")
        .arg(tarball)
        .current_dir(&local)
        .run()?;

    for prefix in [usr, local] {
        for file in COMPANIONS {
            ensure!(prefix.join(file).exists(), "a package lacks {file}");
        }
        let pmu = |words| {
            let mut pmu = as_root(prefix.join("bin/pmu"), words);
            pmu.current_dir(&work);
            pmu
        };
        let mut record = pmu("record -N -e page-faults -c 1 --");
        record
            .arg(programs.path("workload")?)
            .args(["faults", "500"])
            .read()?;
        let report = pmu("report").read()?;
        ensure!(
            report.contains("touch_pages"),
            "the packaged pmu reports:\n{report}"
        );
    }
    Ok(())
}
