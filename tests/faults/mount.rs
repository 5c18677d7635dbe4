//! Filesystems that a test mounts for itself.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// It is unmounted on drop.
pub struct Mounted(PathBuf);

impl Mounted {
    pub fn new(options: &[&str], source: impl AsRef<OsStr>, at: &Path) -> Self {
        fs::create_dir_all(at).unwrap();
        run(Command::new("mount").args(options).arg(source).arg(at));
        Self(at.to_owned())
    }

    /// A filesystem on a loop device, filled until this many MiB are left.
    pub fn image(at: &Path, kind: &str, mebibytes: u64) -> Self {
        let image = at.with_extension("image");
        fs::File::create(&image).unwrap().set_len(320 << 20).unwrap();
        run(Command::new(format!("mkfs.{kind}")).arg("-q").arg(&image));
        let mounted = Self::new(&["-o", "loop"], image, at);
        let mut filler = fs::File::create(at.join("filler")).unwrap();
        while filler.write_all(&vec![1; 1 << 20]).is_ok() {}
        filler.sync_all().unwrap();
        filler.set_len(filler.metadata().unwrap().len() - (mebibytes << 20)).unwrap();
        rustix::fs::syncfs(filler).unwrap();
        mounted
    }

    pub fn squashfs(source: &Path, at: &Path) -> Self {
        let image = at.with_extension("image");
        run(Command::new("mksquashfs").arg(source).arg(&image).arg("-quiet"));
        Self::new(&["-o", "loop,ro"], image, at)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}
