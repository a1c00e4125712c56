//! `vendors/need-packages`, which every `make` target runs first, against a mock of apt.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Finds a lock taken at the first try of each action, and logs what it would do at the second.
const APT_GET: &str = r#"
if mkdir "tried-$2" 2>/dev/null; then
    echo "E: Could not get lock /$2/lock. It is held by process 7 (apt-get)" >&2
    exit 100
fi
case $* in *unknown*) echo "E: Unable to locate package unknown" >&2 && exit 100 ;; esac
echo "$*" >>log
"#;

/// The script's only use of `grep -qsx` is to ask whether this is Debian.
const GREP: &str = r#"[ "$1" = -qsx ] || PATH=${PATH#*:} exec grep "$@""#;

/// Returns whether the script succeeded, what it wrote to stderr, and what apt-get did.
fn need(package: &str, may_install: &str) -> (bool, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let mocks =
        [("apt-get", APT_GET), ("dpkg-query", "exit 1"), ("grep", GREP), ("sudo", r#"exec "$@""#)];
    for (name, script) in mocks {
        let path = folder.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../vendors/need-packages"))
        .arg(package)
        .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
        .env("INSTALL_PACKAGES", may_install)
        .current_dir(&folder)
        .output()
        .unwrap();
    let log = fs::read_to_string(folder.path().join("log")).unwrap_or_default();
    (output.status.success(), String::from_utf8(output.stderr).unwrap(), log)
}

#[test]
fn waits_for_both_of_apts_locks_and_for_nothing_else() {
    let (succeeded, stderr, log) = need("wanted", "");
    assert!(succeeded, "{stderr}");
    assert_eq!(log, "-qq update\n-qq install -y --no-install-recommends wanted\n");
    for lock in ["/update/lock", "/install/lock"] {
        let announces = |line: &str| line.starts_with("Waiting") && line.contains(lock);
        assert!(stderr.lines().any(announces), "{stderr}");
    }

    let (succeeded, stderr, _) = need("unknown", "");
    assert!(!succeeded && stderr.contains("Unable to locate package unknown"), "{stderr}");
}

#[test]
fn only_lists_the_packages_for_a_packager() {
    let (succeeded, stderr, log) = need("wanted", "no");
    assert!(succeeded && stderr.contains("apt-get install wanted") && log.is_empty(), "{stderr}");
}
