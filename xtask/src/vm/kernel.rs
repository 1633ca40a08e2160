//! Debian's kernels, unpacked into the cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::arch::Arch;
use crate::setup::apt::{self, Archive, With};
use crate::setup::cached;
use crate::shell::{Finish, command, files_below};

/// What the guest's init loads, in order, to reach the host. Some kernels have some built in.
const BOOT_MODULES: [&str; 11] = [
    "virtio_ring",
    "virtio",
    "virtio_pci_modern_dev",
    "virtio_pci_legacy_dev",
    "virtio_pci",
    "virtio_console",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
];

/// A kernel series of Debian 12.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Series {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl Series {
    pub const ALL: [Self; 2] = [Self::V6_1, Self::V6_12];

    pub fn name(self) -> &'static str {
        match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }

    /// The package that depends on the series' newest headers.
    fn headers(self, arch: Arch) -> String {
        match self {
            Self::V6_1 => format!("linux-headers-{}", arch.debian()),
            Self::V6_12 => format!("linux-headers-6.12-{}", arch.debian()),
        }
    }
}

/// An unpacked kernel, with its headers if it is for the host's architecture.
pub struct Kernel {
    folder: PathBuf,
    /// As `uname -r` prints it.
    pub release: String,
}

impl Kernel {
    pub fn get(series: Series, arch: Arch) -> Result<Self> {
        let name = format!("linux-{}-{}", series.name(), arch.debian());
        let folder = cached(&name, |folder| download(series, arch, folder))?;
        let release = fs::read_to_string(folder.join("release"))?;
        Ok(Self { folder, release })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join(format!("boot/vmlinuz-{}", self.release))
    }

    /// The folder that modules are built against.
    pub fn headers(&self) -> PathBuf {
        self.folder
            .join(format!("usr/src/linux-headers-{}", self.release))
    }

    /// The modules that init loads, uncompressed, with names that sort in loading order.
    pub fn boot_modules(&self) -> PathBuf {
        self.folder.join("modules")
    }
}

fn download(series: Series, arch: Arch, folder: &Path) -> Result<()> {
    let archive = Archive::open(arch)?;
    let headers = archive
        .dependencies(&series.headers(arch))
        .context("guests need Debian 12's packages")?;
    let release = headers
        .iter()
        .find_map(|name| name.strip_prefix("linux-headers-"));
    let release = release.context("the kernel's package names no release")?;
    fs::write(folder.join("release"), release)?;

    archive.unpack(&[&format!("linux-image-{release}")], With::Nothing, folder)?;
    keep_boot_modules(folder)?;
    if arch != Arch::HOST {
        return Ok(());
    }

    let headers = format!("linux-headers-{release}");
    let needed = archive.dependencies(&headers)?;
    let find = |prefix| {
        let found = needed.iter().find(|name| name.starts_with(prefix));
        found.with_context(|| format!("{headers} does not depend on {prefix}*"))
    };
    let (common, kbuild) = (find("linux-headers-")?, find("linux-kbuild-")?);
    archive.unpack(&[&headers, common, kbuild], With::Nothing, folder)?;
    // The packaged one looks in /usr/src.
    let source = folder.join("usr/src");
    let makefile = format!("include {}/Makefile\n", source.join(common).display());
    Ok(fs::write(source.join(headers).join("Makefile"), makefile)?)
}

fn keep_boot_modules(folder: &Path) -> Result<()> {
    apt::install(&["xz-utils"])?;
    let files = files_below(folder)?;
    let kept = folder.join("modules");
    fs::create_dir(&kept)?;
    for (order, module) in BOOT_MODULES.iter().enumerate() {
        let names = [format!("{module}.ko"), format!("{module}.ko.xz")];
        if let Some(file) = files
            .iter()
            .find(|file| names.iter().any(|name| file.ends_with(name)))
        {
            let plain = fs::File::create(kept.join(format!("{order:02}-{module}.ko")))?;
            command("xz", "--decompress --force --stdout")
                .arg(file)
                .stdout(plain)
                .run()?;
        }
    }
    command("rm", "-rf lib/modules usr/lib/modules")
        .current_dir(folder)
        .run()
}
