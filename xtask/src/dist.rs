//! The tarball and the Debian package.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::arch::Arch;
use crate::programs;
use crate::setup::{apt, rust};
use crate::shell::{Finish, command, files_below, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Make a tarball and a .deb, with man pages, completions and a systemd unit
#[derive(clap::Args)]
pub struct Args {
    /// Where to put them [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let out = self.out.unwrap_or_else(|| root().join("target/dist"));
        for package in package(&programs::release()?, &out)? {
            println!("{}", package.display());
        }
        Ok(())
    }
}

/// Writes the tarball and the .deb of `pmu` into `out`, and gives their paths.
pub fn package(pmu: &Path, out: &Path) -> Result<[PathBuf; 2]> {
    fs::create_dir_all(out)?;
    let work = tempfile::tempdir()?;
    let tree = work.path().join("debian/pmu");
    lay_out(pmu, &tree.join("usr"))?;
    command("chmod", "-R u=rwX,go=rX").arg(&tree).run()?;

    let name = format!("pmu-{VERSION}-{}-linux", Arch::HOST.name());
    let tarball = out.join(format!("{name}.tar.gz"));
    command("tar", "--owner=0 --group=0 --sort=name -czf")
        .arg(&tarball)
        .arg(format!("--transform=s,^usr,{name},"))
        .arg("-C")
        .arg(&tree)
        .arg("usr")
        .run()?;

    let deb = out.join(format!("pmu_{VERSION}_{}.deb", Arch::HOST.debian()));
    add_debian_files(work.path(), &tree)?;
    command("dpkg-deb", "--root-owner-group -Zgzip --build")
        .arg(&tree)
        .arg(&deb)
        .read()?;
    Ok([tarball, deb])
}

/// Installs everything under `prefix`.
fn lay_out(pmu: &Path, prefix: &Path) -> Result<()> {
    let install = |from: PathBuf, to: &str| {
        command("install", "-D -m 644")
            .arg(from)
            .arg(prefix.join(to))
            .run()
    };
    fs::create_dir_all(prefix.join("bin"))?;
    // Function names stay, for backtraces and for profiling pmu itself.
    rust::objcopy("--strip-debug")?
        .arg(pmu)
        .arg(prefix.join("bin/pmu"))
        .run()?;
    install(
        root().join("packaging/pmu.service"),
        "lib/systemd/system/pmu.service",
    )?;

    let man = prefix.join("share/man/man1");
    command(pmu, "generate man").arg(&man).run()?;
    command("gzip", "-9 --no-name")
        .args(files_below(&man)?)
        .run()?;

    let completions = tempfile::tempdir()?;
    command(pmu, "generate completions")
        .arg(completions.path())
        .run()?;
    for (name, to) in [
        ("pmu.bash", "share/bash-completion/completions/pmu"),
        ("pmu.fish", "share/fish/vendor_completions.d/pmu.fish"),
        ("_pmu", "share/zsh/vendor-completions/_pmu"),
    ] {
        install(completions.path().join(name), to)?;
    }

    let doc = prefix.join("share/doc/pmu");
    fs::create_dir_all(&doc)?;
    command(
        "cp",
        "-r README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT docs",
    )
    .arg(doc)
    .current_dir(root())
    .run()
}

/// Adds what only the Debian package has. Debian's tools want `tree` to be `work/debian/pmu`.
fn add_debian_files(work: &Path, tree: &Path) -> Result<()> {
    apt::install(&["dpkg-dev"])?;
    fs::write(work.join("debian/control"), "")?;
    fs::copy(
        root().join("LICENSE-MIT"),
        tree.join("usr/share/doc/pmu/copyright"),
    )?;
    command("install", "-d -m 755")
        .arg(tree.join("DEBIAN"))
        .run()?;

    let libraries = command("dpkg-shlibdeps", "-O debian/pmu/usr/bin/pmu")
        .current_dir(work)
        .read()?;
    let libraries = libraries
        .strip_prefix("shlibs:Depends=")
        .context("no libraries found")?;
    let control = fs::read_to_string(root().join("packaging/control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", Arch::HOST.debian())
        .replace("@LIBRARIES@", libraries);
    Ok(fs::write(tree.join("DEBIAN/control"), control)?)
}
